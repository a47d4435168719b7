# @package _global_
model:
  width: 256
  heads: 8
  feedforward: 1024
  encoder_layers: 4
  decoder_layers: 4
  dropout: 0.1
  attention_dropout: 0.1
  # Subwords on both sides would drift apart.
  position_unit: ${if:${oc.select:tokenizer.source_size,null},character,${if:${oc.select:tokenizer.shared,null},character,token}}
