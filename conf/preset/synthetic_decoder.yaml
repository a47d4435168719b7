# @package _global_
model:
  tie_embeddings: input
