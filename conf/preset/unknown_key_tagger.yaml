# @package _global_
model:
  width: 96
  feedforward: 192
  encoder_layers: 5
  window: 4
  bits: true
  key_lengths: ["${recipe.keys.shortest}", "${recipe.keys.longest}"]
