# @package _global_
model:
  encoder_layers: 3
  decoder_layers: 3
  dropout: 0.1
