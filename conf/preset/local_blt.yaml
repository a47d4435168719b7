# @package _global_
model:
  window: 8
  source_layers: 2

trainer:
  max_steps: 1600
  val_check_interval: 800
