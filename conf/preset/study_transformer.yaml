# @package _global_
model:
  decoder_layers: 2
  # Subwords on both sides would drift apart.
  position_unit: ${if:${oc.select:tokenizer.source_size,null},character,${if:${oc.select:tokenizer.shared,null},character,token}}
