# @package _global_
# The setting of the reference report. It is meant for a GPU.
defaults:
  - base
  - optimizer@recipe.optimizer: adamw
  - schedule@recipe.schedule: cosine
  - _self_
  - override /model/positional: sinusoidal

seed: 42

recipe:
  name: reference
  tokenizer: bpe
  cut_at: 510
  batch_size: 8
  optimizer:
    lr: 3.0e-4
    betas: [0.9, 0.999]
  schedule:
    warmup_steps: 1000

trainer:
  max_epochs: 30

callbacks:
  decode:
    validation_lines: 0
    beam: 1
