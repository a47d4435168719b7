# What the blocks of the transformer, the decoder, the BLT and the tagger are made of. It is no model by itself.
# ${shape:64} is 64, unless the recipe's table `shapes` has a value for this family of models. `size` then scales it.
defaults:
  - stack: plain
  - positional: rope
  - attention: mha
  - norm: layernorm
  - ffn: gelu
  - residual: pre
  - _self_

width: ${shape:64}
heads: ${shape:4}
feedforward: ${shape:128}
convolution: ${shape:null}  # the size of a causal filter before every sublayer, such as 4
qk_norm: false              # an RMSNorm on each head's queries and keys
dropout: ${shape:0.0}
attention_dropout: ${shape:0.0}
window: ${shape:null}       # attend only within this many positions; null is full attention
embedding_init: scaled      # scaled is N(0, 1/width); unit is torch's N(0, 1)
fused: true                 # false runs every part in its written-out form
