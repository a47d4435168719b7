# @package _global_
model:
  window: 12

recipe:
  crops:
    rare: 0.3
  optimizer:
    lr: 1.2e-2
    weight_decay: 0.3
  schedule:
    warmup_steps: 300

trainer:
  max_steps: 5000
