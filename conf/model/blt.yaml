defaults:
  - positional: rope
  - attention: mha
  - norm: layernorm
  - ffn: gelu
  - residual: pre
  - mixer: attention
  - patcher: fixed
  - _self_
  - override /tokenizer@_global_.tokenizer: bytes

_target_: cipherseq.models.blt.ByteLatentTransformer
# The global transformer, on patches.
width: 128
heads: 4
feedforward: 64
encoder_layers: 1
decoder_layers: 1
# The two local encoders and the local decoder, on bytes.
local_width: 48
local_heads: 4
local_feedforward: 192
local_layers: 1
source_layers: null       # the source's local encoder, if it is to differ from local_layers
pooling: slots            # mean, slots, ring or attention
ngram_sizes: []           # hashed n-gram embeddings; the paper has [3,4,5,6,7,8]
ngram_buckets: 4096
source_bytes: false       # the local decoder also attends to the source's byte states
local_decoder: added      # how it reads a patch: added to each byte's embedding, or by the paper's cross_attention
blind_start: false        # the first patch is decoded from a learned vector, without the source
convolution: null         # the size of a causal filter before every sublayer, such as 4
qk_norm: false            # an RMSNorm on each head's queries and keys
dropout: 0.0
attention_dropout: 0.0
window: null              # attend only within this many positions; null is full attention
position_unit: character  # a patch stands at its byte offset (character) or its index (token)
embedding_init: scaled    # scaled is N(0, 1/width); unit is torch's N(0, 1)
fused: true               # false runs every part in its written-out form
cache: true               # false decodes through forward, for a component that cannot use the cache
