# @package _global_
# The language model that learns the most in its time. A small text is soon learnt by heart, so it gets fewer steps,
# and only a large one goes without dropout.
defaults:
  - plain_language
  - _self_

recipe:
  tokenizer: ${by_family:${sized:{0:bytes,1:bpe}},{hnet:bytes}}
  windows: true
  piece_length: ${sized:{0:64,1:256,3:512}}
  batch_size: ${sized:{0:16,1:${by_corpus:{0:2,80000:4,400000:8}},3:16}}
  averaging: ${sized:{1:0.0,2:0.995,3:0.995}}
  optimizer:
    lr: ${sized:{0:4.0e-2,1:1.5e-2}}
    weight_decay: ${sized:{1:0.1,2:${by_corpus:{0:0.25,2000000:0.1}}}}

trainer:
  max_steps: ${sized:{0:200,1:${by_corpus:{0:300,80000:600,400000:1200}},2:${by_corpus:{0:450,80000:1000,400000:3000}},3:6000}}
  val_check_interval: ${sized:{0:200,1:${by_corpus:{0:100,80000:200,400000:600}},3:500}}

shapes:
  warmup_steps: ${sized:{0:10,1:50}}
  decoder:
    width: {0: 64, 1: 128, 2: 128, 3: 256}
    heads: {0: 2, 1: 2, 2: 2, 3: 4}
    feedforward: {0: 128, 1: 384, 2: 384, 3: 768}
    convolution: 4
    dropout: {1: 0.0, 2: "${by_corpus:{0:0.1,2000000:0.0}}", 3: "${by_corpus:{0:0.3,2000000:0.2,10000000:0.1,30000000:0.0}}"}
    ngram_sizes: {0: [2, 3, 4], 1: [2, 3]}
    ngram_buckets: {0: 4096, 1: 16384}
    ngram_dropout: {0: 0.0, 1: 0.3, 2: 0.6, 3: 0.6}
