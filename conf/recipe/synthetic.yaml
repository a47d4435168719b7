# @package _global_
# For generated tasks: short lines, read whole under full attention. Like the study's recipe, it favours no component.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: synthetic
  kv_heads: 1
  batch_size: 32
  paired_init: true
  bleu_tokenizer: char  # a line is a single word

trainer:
  max_steps: 400
  val_check_interval: 200
  log_every_n_steps: 10

callbacks:
  decode:
    beam: 1
