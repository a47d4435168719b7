# @package _global_
# The language model that learns the most in its time. N-grams learn a text by heart within a few epochs, so the steps
# and the regularisation follow its characters. Each table by size has the value of size 1 for the sizes that it lacks.
defaults:
  - plain_language
  - _self_

recipe:
  tokenizer: ${sized:{0:bytes,1:bpe}}
  windows: true
  validation_lines: 50
  piece_length: ${sized:{0:64,1:256,3:512}}
  batch_size: ${sized:{0:16,1:${by_corpus:{0:2,80000:4,400000:8}},3:${by_corpus:{0:1,80000:2,400000:4,2000000:16}}}}
  optimizer:
    lr: ${sized:{0:4.0e-2,1:1.5e-2}}
    weight_decay: ${sized:{1:0.1,2:${by_corpus:{0:0.25,2000000:0.1}}}}

tokenizer:
  target_size: ${sized:{1:512,2:384}}

trainer:
  max_steps: ${sized:{0:${by_corpus:{0:100,80000:200}},1:${by_corpus:{0:150,80000:300,400000:600,750000:1000}},2:${by_corpus:{0:150,80000:350,400000:900,750000:2600}},3:${by_corpus:{0:150,80000:350,400000:900,750000:2000,6000000:6000}}}}
  val_check_interval: ${sized:{0:${by_corpus:{0:50,80000:200}},1:${by_corpus:{0:50,80000:150,400000:500}}}}

shapes:
  warmup_steps: ${sized:{0:10,1:${by_corpus:{0:20,400000:50}}}}
  decoder:
    width: {0: 64, 1: 128, 2: 128, 3: 256}
    heads: {0: 2, 1: 2, 2: 4, 3: 4}
    feedforward: {0: 128, 1: 384, 2: 384, 3: 768}
    convolution: 4
    dropout: {1: 0.0, 2: "${by_corpus:{0:0.05,2000000:0.0}}", 3: "${by_corpus:{0:0.1,30000000:0.0}}"}
    ngram_sizes: {0: [2, 3, 4], 1: [2, 3]}
    ngram_buckets: {0: 4096, 1: 16384}
    ngram_dropout:
      0: 0.0
      1: ${by_corpus:{0:0.3,2000000:0.0}}
      2: ${by_corpus:{0:0.6,2000000:0.3,5000000:0.0}}
      3: ${by_corpus:{0:0.6,20000000:0.3,50000000:0.0}}
