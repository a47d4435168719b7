# @package _global_
model:
  width: 128
  feedforward: 512
  encoder_layers: 3
  decoder_layers: 2
  dropout: 0.03
  position_unit: token
  tie_embeddings: output
