# @package _global_
defaults:
  - reference_transformer
  - _self_

model:
  local_width: 128
  local_heads: 4
  local_feedforward: 512
  local_layers: 2
  position_unit: token
  pooling: mean
  blind_start: true
