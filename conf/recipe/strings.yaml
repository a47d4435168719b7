# @package _global_
# Words and short lines in any script. Its steps and its regularisation follow the characters of the corpus:
# 800 words with their sounds have about 15,000, and 8,000 have about 150,000.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_
  - override objective@recipe.objective: r_drop
  - override /model: transducer

recipe:
  name: strings
  tokenizer: ${by_family:characters,{tagger:bytes}}
  batch_tokens: ${by_corpus:{0:320,30000:400,80000:640,600000:1280}}
  label_smoothing: 0.05
  monitor: val/sequence_accuracy
  optimizer:
    lr: ${sized:${by_corpus:{0:1.5e-2,80000:1.2e-2,600000:6.0e-3}}}
    weight_decay: ${by_corpus:{0:0.3,30000:0.15,600000:0.05}}

tokenizer:
  source_size: ${if:${subwords:${tokenizer.kind},true},4000,null}  # the most frequent characters
  target_size: 4000

trainer:
  max_steps: ${sized:${if:${trainer.max_epochs},null,${by_corpus:{0:1200,80000:3500,600000:6000,2000000:12000}}}}
  val_check_interval: ${sized:${by_corpus:{0:600,80000:1750,600000:3000}}}

callbacks:
  decode:
    validation_lines: null
    validation_beam: false

shapes:
  transducer:
    width: 96
    layers: 3
    dropout: ${by_corpus:{0:0.3,30000:0.25,600000:0.15,2000000:0.1}}
  transformer: {width: 96, feedforward: 256, convolution: 4, dropout: 0.2, position_unit: token}
