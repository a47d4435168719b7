# @package _global_
model:
  window: 12
  source_layers: 2

recipe:
  crops:
    ragged: 0.15
  optimizer:
    weight_decay: 0.25
  schedule:
    warmup_steps: 300

trainer:
  max_steps: 5000
