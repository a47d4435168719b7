defaults:
  - positional: rope
  - attention: mha
  - norm: layernorm
  - ffn: gelu
  - residual: pre
  - mixer: attention
  - _self_

_target_: cipherseq.models.decoder.Decoder
width: 64
heads: 4
feedforward: 128
decoder_layers: 2
convolution: null       # the size of a causal filter before every sublayer, such as 4
qk_norm: false          # an RMSNorm on each head's queries and keys
dropout: 0.0
attention_dropout: 0.0
window: null            # attend only within this many tokens; null is full attention
embedding_init: scaled  # scaled is N(0, 1/width); unit is torch's N(0, 1)
tie_embeddings: none    # none, input, output or all
fused: true             # false runs every part in its written-out form
cache: true             # false decodes through forward, for a component that cannot use the cache
