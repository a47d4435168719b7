kind: bpe
source_size: null  # ids, the four special ones included; null reads this side as bytes
source_unit: byte  # what the source's merges start from: byte or bit
target_size: 64
shared: false      # one vocabulary of target_size for both sides
sample_mb: null    # fit on a sample of this many megabytes if the corpus is larger; null is 32, or 2 for cipher text
