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
  crops: {shortest: 32, longest: 64, ragged: 0.2, at_start: 0.2, at_end: 0.05, rare: 0.0}
  batch_tokens: 1024

trainer:
  max_steps: 6000
  val_check_interval: 1000
