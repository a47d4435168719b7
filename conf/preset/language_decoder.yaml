# @package _global_
model:
  width: 96
  feedforward: 256
  tie_embeddings: input
