# @package _global_
# A language model: it predicts the plain text from what came before, and has no source.
# This one reads fixed pieces of bytes and has no extras, so it is fair ground for a study.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: language  # as its stored runs have it
  running_text: true
  piece_length: 64  # the most that the model sees at once
  batch_size: 32
  paired_init: true
  validation_lines: 200
  optimizer:
    lr: ${sized:1.0e-2}
    weight_decay: 0.1

tokenizer:
  shared: true
  target_size: 512  # under tokenizer=bpe

trainer:
  max_steps: ${sized:1500}
  val_check_interval: ${sized:500}

shapes:
  decoder: {width: 96, feedforward: 256, tie_embeddings: input}
