# Brown or builtin, as data=auto finds them, with their digits and punctuation.
defaults:
  - auto
  - _self_

letters_only: false
