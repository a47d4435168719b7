# @package _global_
# Favours no component: full attention, token positions, one budget and one learning rate.
# A hint: pieces of 32 bytes all start at the same place in a key of 8.
defaults:
  - base
  - optimizer@recipe.optimizer: adamw
  - schedule@recipe.schedule: cosine
  - _self_

recipe:
  name: study
  tokenizer: bpe
  piece_length: 32
  batch_size: 32

trainer:
  max_steps: 2000
  val_check_interval: 500

callbacks:
  decode:
    validation_beam: false
