# @package _global_
# The global transformer is that of study_transformer.
model:
  width: 64
  encoder_layers: 2
  decoder_layers: 2
  local_width: 32
  position_unit: token
