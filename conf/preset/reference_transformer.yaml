# @package _global_
model:
  width: 256
  heads: 8
  feedforward: 1024
  encoder_layers: 4
  decoder_layers: 4
  dropout: 0.1
  attention_dropout: 0.1
  position_unit: ${if:${tokenizer.source_size},character,token}  # subwords on both sides would drift apart
