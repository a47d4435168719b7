# @package _global_
# Favours no component: full attention, token positions, one budget, and the same initial weights where they can be.
# A hint: pieces of 24 bytes all start at the same place in a key of 8.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: study
  tokenizer: ${by_family:bpe,{tagger:bytes}}
  kv_heads: 1  # four query heads share it, as in the reference report
  piece_length: 24
  batch_size: 32
  paired_init: true
  validation_lines: 200

trainer:
  max_steps: ${sized:400}
  val_check_interval: ${sized:200}
  log_every_n_steps: 10

callbacks:
  decode:
    validation_beam: false

shapes:
  transformer:
    decoder_layers: 2
    # Subwords on both sides would drift apart.
    position_unit: ${if:${oc.select:tokenizer.source_size,null},character,${if:${oc.select:tokenizer.shared,null},character,token}}
  blt:  # its global transformer is the one above
    width: 64
    feedforward: 128
    encoder_layers: 2
    decoder_layers: 2
    local_width: 32
    local_heads: 2
    local_feedforward: 64
    position_unit: token
