# @package _global_
# Favours no component: full attention, token positions, one budget, and the same initial weights where they can be.
# A hint: pieces of 16 bytes all start at the same place in a key of 8.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: study
  tokenizer: bpe
  kv_heads: 1  # four query heads share it, as in the reference report
  piece_length: 16
  batch_size: 48
  paired_init: true
  validation_lines: 100

trainer:
  max_steps: 400
  val_check_interval: 200
  log_every_n_steps: 10

callbacks:
  decode:
    validation_beam: false
