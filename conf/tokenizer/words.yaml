kind: words
source_size: 10000  # the most frequent words; the rest become UNK
target_size: 10000
shared: false       # one vocabulary of target_size for both sides
sample_mb: null    # fit on a sample of this many megabytes if the corpus is larger; null is 32
