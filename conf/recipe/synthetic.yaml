# @package _global_
# For generated tasks: the models and the optimiser of the study's recipe, on short lines that are read whole.
defaults:
  - study
  - _self_

recipe:
  name: synthetic
  tokenizer: bytes
  piece_length: null
  validation_lines: null
  bleu_tokenizer: char  # a line is a single word

callbacks:
  decode:
    validation_beam: true
    beam: 1

shapes:
  decoder: {tie_embeddings: input}
