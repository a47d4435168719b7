# @package _global_
model:
  width: 256
  cells: 256
  layers: 1
  dropout: 0.1
  init_range: 0.2
  tie_embeddings: output

recipe:
  optimizer:
    lr: 1.6e-2

trainer:
  max_epochs: 8
