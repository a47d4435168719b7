# @package _global_
# Natural parallel text, at a size for a CPU.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: translation
  tokenizer: bpe
  batch_tokens: 2048
  label_smoothing: 0.1
  monitor: val/bleu
  patience: 6
  optimizer:
    lr: ${sized:${by_family:1.0e-2,{lstm:1.6e-2}}}
    weight_decay: 0.1
  schedule:
    warmup_steps: 100

tokenizer:
  source_size: 4000
  target_size: 4000

trainer:
  max_epochs: ${sized:${by_family:6,{lstm:8}}}

callbacks:
  decode:
    validation_lines: null
    validation_beam: false
    beam: 5

shapes:
  transformer: {width: 128, feedforward: 512, encoder_layers: 3, decoder_layers: 2, dropout: 0.03, position_unit: token, tie_embeddings: output}
  blt: {feedforward: 512, encoder_layers: 3, decoder_layers: 3, dropout: 0.1}
  lstm: {width: 256, cells: 256, dropout: 0.1, init_range: 0.2, tie_embeddings: output}
