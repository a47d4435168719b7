# @package _global_
model:
  feedforward: 512
  encoder_layers: 3
  decoder_layers: 3
  dropout: 0.1
