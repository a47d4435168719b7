# @package _global_
# Natural parallel text, at a size for a CPU.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: translation
  tokenizer: bpe
  batch_tokens: 2048
  label_smoothing: 0.1
  monitor: val/bleu
  patience: 6
  optimizer:
    lr: 1.0e-2
    weight_decay: 0.1
  schedule:
    warmup_steps: 100

tokenizer:
  source_size: 4000
  target_size: 4000

trainer:
  max_epochs: 6

callbacks:
  decode:
    validation_lines: null
    validation_beam: false
    beam: 5
