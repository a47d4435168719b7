# @package _global_
# The setting of the reference report. It is meant for a GPU.
defaults:
  - base
  - optimizer@recipe.optimizer: adamw
  - schedule@recipe.schedule: cosine
  - _self_
  - override /model/positional: sinusoidal

seed: 42

recipe:
  name: reference
  tokenizer: bpe
  cut_at: 510
  batch_size: 8
  optimizer:
    lr: 3.0e-4
    betas: [0.9, 0.999]
  schedule:
    warmup_steps: 1000

trainer:
  max_epochs: 30

callbacks:
  decode:
    validation_lines: 0
    beam: 1

shapes:
  one_size: true
  transformer:
    <<: &stack {width: 256, heads: 8, feedforward: 1024, encoder_layers: 4, decoder_layers: 4, dropout: 0.1, attention_dropout: 0.1}
    # Subwords on both sides would drift apart.
    position_unit: ${if:${oc.select:tokenizer.source_size,null},character,${if:${oc.select:tokenizer.shared,null},character,token}}
  blt:
    <<: *stack
    local_width: 128
    local_heads: 4
    local_feedforward: 512
    local_layers: 2
    position_unit: token
    pooling: mean
    blind_start: true
