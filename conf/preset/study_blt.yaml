# @package _global_
# The global transformer is that of study_transformer.
model:
  width: 64
  feedforward: 128
  encoder_layers: 2
  decoder_layers: 2
  local_width: 32
  local_heads: 2
  local_feedforward: 64
  local_layers: 1
  position_unit: token
