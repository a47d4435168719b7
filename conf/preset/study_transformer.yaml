# @package _global_
model:
  decoder_layers: 2
  position_unit: token
