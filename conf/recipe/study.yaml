# @package _global_
# Favours no component: full attention, token positions, one budget, and the same initial weights where they can be.
# A hint: pieces of 24 bytes all start at the same place in a key of 8.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: study
  tokenizer: bpe
  kv_heads: 1  # four query heads share it, as in the reference report
  piece_length: 24
  batch_size: 32
  paired_init: true
  validation_lines: 200

trainer:
  max_steps: 400
  val_check_interval: 200
  log_every_n_steps: 10

callbacks:
  decode:
    validation_beam: false
