# @package _global_
model:
  width: 320
  cells: 320
  layers: 1
  dropout: 0.25
  init_range: 0.2
  tie_embeddings: output

recipe:
  optimizer:
    lr: 6.0e-3
    weight_decay: 0.1

trainer:
  max_epochs: 12
