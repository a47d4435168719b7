# @package _global_
# C1's parts and size in a language model, on short stretches of text: the base for studies on prose.
defaults:
  - override /model: decoder
  - override /model/positional: sinusoidal
  - override /recipe: language

model:
  width: 64
  feedforward: 128

recipe:
  kv_heads: 1
  piece_length: 32
  optimizer:
    lr: 2.0e-2

trainer:
  max_steps: 400
  val_check_interval: 400

hydra:
  job:
    name: Base  # its label in reports
