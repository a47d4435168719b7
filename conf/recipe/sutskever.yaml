# @package _global_
# Sutskever, Vinyals and Le (2014): 384M parameters once the corpus fills both vocabularies.
defaults:
  - base
  - optimizer@recipe.optimizer: sgd
  - schedule@recipe.schedule: halving
  - _self_
  - override /model: lstm

recipe:
  name: sutskever
  tokenizer: words
  batch_size: 128
  bucketed: true
  loss_per: sentence  # the rate and the clip are sized for this

tokenizer:
  source_size: 160000
  target_size: 80000

trainer:
  max_epochs: 7.5
  gradient_clip_val: 5.0

callbacks:
  decode:
    validation_beam: false
    beam: 12

shapes:
  one_size: true
  lstm: {width: 1000, cells: 1000, layers: 4}
