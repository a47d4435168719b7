# @package _global_
# C1's parts and size in a language model, on short stretches of text: the base for studies on prose.
defaults:
  - override /model: decoder
  - override /model/positional: sinusoidal
  - override /recipe: plain_language

model:
  width: ${sized:64}
  feedforward: ${sized:128}

recipe:
  kv_heads: 1
  piece_length: 32
  optimizer:
    lr: ${sized:2.0e-2}

trainer:
  max_steps: ${sized:400}
  val_check_interval: ${sized:400}

hydra:
  job:
    name: Base  # its label in reports
