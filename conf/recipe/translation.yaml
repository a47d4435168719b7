# @package _global_
# Natural parallel text, at a size for a CPU.
defaults:
  - base
  - optimizer@recipe.optimizer: adamw
  - schedule@recipe.schedule: cosine
  - _self_

recipe:
  name: translation
  tokenizer: bpe
  batch_tokens: 2048
  label_smoothing: 0.1
  monitor: val/bleu
  patience: 6
  optimizer:
    lr: 3.0e-3
  schedule:
    warmup_steps: 400

tokenizer:
  source_size: 4000
  target_size: 4000

trainer:
  max_epochs: 16

callbacks:
  decode:
    validation_lines: null
    validation_beam: false
    beam: 5
