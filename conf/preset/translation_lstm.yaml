# @package _global_
model:
  width: 256
  cells: 256
  layers: 1
  dropout: 0.2
  tie_embeddings: output
