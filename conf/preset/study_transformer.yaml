# @package _global_
model:
  encoder_layers: 1
  position_unit: token
