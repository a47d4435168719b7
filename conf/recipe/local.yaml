# @package _global_
# Whole lines of any length, from short crops. It assumes that source and target align byte for byte,
# and it is built around RoPE, so it is no fair ground for an ablation.
defaults:
  - base
  - optimizer@recipe.optimizer: adamw
  - schedule@recipe.schedule: cosine
  - _self_

recipe:
  name: local
  rope_base: 100
  crops: {shortest: 16, longest: 40, ragged: 0.3, at_start: 0.2, at_end: 0.05, rare: 0.4}
  batch_tokens: 1024
  optimizer:
    lr: 1.0e-2
    weight_decay: 0.2

trainer:
  max_steps: 3000
  val_check_interval: 1000
