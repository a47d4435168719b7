# @package _global_
# Whole lines of any length, from short crops. It assumes that source and target align byte for byte,
# and it is built around RoPE, so it is no fair ground for an ablation.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: local
  rope_base: 100
  crops:
    shortest: 16   # bytes
    longest: 40
    ragged: 0.3    # the share that is shorter still
    at_start: 0.1  # the share that begins its line
    at_end: 0.05   # the share that ends its line
    rare: 0.7      # the share placed over a pair of bytes drawn evenly from all seen, as far as those two leave room
    spliced: 1.0   # the share mixed with other lines' bytes at the same offsets, if the training pairs allow it
  input_noise: 0.3
  batch_tokens: 1024
  optimizer:
    lr: 2.0e-2
    weight_decay: 0.15

trainer:
  # Subwords of the cipher are slower to learn.
  max_steps: ${if:${subwords:${oc.select:tokenizer.kind,null},${oc.select:tokenizer.source_size,null}},3600,1200}
  val_check_interval: 600
