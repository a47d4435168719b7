# @package _global_
# One vector cannot hold a whole line, so the LSTM reads pieces.
# A hint: pieces of 8 bytes all start at the same place in a key of 8.
model:
  init_range: 0.3

recipe:
  crops: null
  piece_length: 8
  batch_tokens: null
  batch_size: 128
  optimizer:
    weight_decay: 0.1

trainer:
  max_steps: 3000
  val_check_interval: 1000
