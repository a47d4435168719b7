# @package _global_
model:
  decoder_layers: 2
  position_unit: ${if:${tokenizer.source_size},character,token}  # subwords on both sides would drift apart
