# Always 260 ids a side, whatever the sizes say.
defaults:
  - bpe
  - _self_

kind: bytes
