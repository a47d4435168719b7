defaults:
  - parts
  - mixer: attention
  - patcher: fixed
  - _self_
  - override /tokenizer@_global_.tokenizer: bytes

_target_: cipherseq.models.blt.ByteLatentTransformer
family: blt
# The global transformer, on patches.
width: ${shape:128}
feedforward: ${shape:64}
encoder_layers: ${shape:1}
decoder_layers: ${shape:1}
position_unit: ${shape:character}  # a patch stands at its byte offset (character) or its index (token)
# The two local encoders and the local decoder, on bytes.
local_width: ${shape:48}
local_heads: ${shape:4}
local_feedforward: ${shape:192}
local_layers: ${shape:1}
source_layers: ${shape:null}  # the source's local encoder, if it is to differ from local_layers
pooling: ${shape:slots}       # mean, slots, ring or attention
ngram_sizes: []               # hashed n-gram embeddings; the paper has [3,4,5,6,7,8]
ngram_buckets: 4096
source_bytes: false           # the local decoder also attends to the source's byte states
local_decoder: added          # how it reads a patch: added to each byte's embedding, or by the paper's cross_attention
blind_start: ${shape:false}   # the first patch is decoded from a learned vector, without the source
cache: true                   # false decodes through forward, for a component that cannot use the cache
