defaults:
  - parts
  - mixer: attention
  - _self_
  - override /tokenizer@_global_.tokenizer: bytes

_target_: cipherseq.models.hnet.HNet
family: hnet
# The main network, on chunks.
width: ${shape:96}
feedforward: ${shape:192}
layers: ${shape:2}
# The encoder and the decoder, on bytes.
local_width: ${shape:48}
local_heads: ${shape:2}
local_feedforward: ${shape:96}
local_layers: ${shape:1}
chunk_length: 4.0               # the mean that the ratio loss asks for
ratio_weight: 0.3               # the paper has 0.03, which leaves the chunks of a short run too short
tie_embeddings: ${shape:input}  # none, input, output or all
cache: true                     # false decodes through forward, for a component that cannot use the cache
