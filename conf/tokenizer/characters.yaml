# Whole characters, or whole sounds where spaces part them.
defaults:
  - bpe
  - _self_

kind: characters
source_size: 4000  # the most frequent; the rest become UNK
target_size: 4000
