defaults:
  - parts
  - mixer: attention
  - _self_

_target_: cipherseq.models.decoder.Decoder
family: decoder
decoder_layers: ${shape:2}
tie_embeddings: ${shape:none}  # none, input, output or all
ngram_sizes: ${shape:[]}       # hashed embeddings of the last tokens, such as [2,3]
ngram_buckets: ${shape:4096}
ngram_dropout: ${shape:0.0}    # the share of them that training leaves out
cache: true                    # false decodes through forward, for a component that cannot use the cache
