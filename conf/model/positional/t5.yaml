_target_: cipherseq.nn.relative.T5Bias
_partial_: true
buckets: 32
longest: 128  # all distances from here on share one bucket
cross: true   # cross-attention gets a table of its own; the paper has none there
