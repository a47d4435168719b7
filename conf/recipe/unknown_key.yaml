# @package _global_
# Cipher text under a key that the model has never seen. Only the corpus's targets are used, as plain text.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - override /model: tagger
  - _self_

recipe:
  name: unknown_key
  rope_base: 100
  keys:
    shortest: 1                     # bytes in a key
    longest: 12
    validation_length: 32           # held-out lines are cut to this many bytes; null leaves them whole
    test_length: null
    short_tests: [16, 32, 64, 128]  # further test sets: the test lines, cut to these lengths
    line_breaks: 0.05               # the share of the spaces that training turns into line breaks
  crops:
    shortest: 16
    longest: 40
    ragged: 0.05
    at_start: 0.1
    at_end: 0.05
    rare: 0.0
    spliced: 0.0
  batch_tokens: 2048
  optimizer:
    lr: ${sized:1.0e-2}
    weight_decay: 0.05

trainer:
  max_steps: ${sized:2000}
  val_check_interval: ${sized:500}

callbacks:
  decode:
    validation_lines: null
    beam: 1

shapes:
  tagger:
    width: 96
    feedforward: 192
    encoder_layers: 5
    window: 4
    bits: true
    key_lengths: ["${recipe.keys.shortest}", "${recipe.keys.longest}"]
  transformer: {window: 24}
  blt: {window: 24}
