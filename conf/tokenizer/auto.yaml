# Whichever kind the recipe calls for.
defaults:
  - bpe
  - _self_

kind: ${recipe.tokenizer}
