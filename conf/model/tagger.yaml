defaults:
  - positional: rope
  - attention: mha
  - norm: layernorm
  - ffn: gelu
  - residual: pre
  - _self_

_target_: cipherseq.models.tagger.Tagger
width: 64
heads: 4
feedforward: 128
encoder_layers: 2
bits: false        # embed a source byte by its eight bits, in place of a table of all bytes
key_lengths: null  # [SHORTEST,LONGEST]: the output is the source XOR a repeating key that the model finds
convolution: null  # the size of a causal filter before every sublayer, such as 4
qk_norm: false     # an RMSNorm on each head's queries and keys
dropout: 0.0
attention_dropout: 0.0
window: null       # attend only within this many positions; null is full attention
fused: true        # false runs every part in its written-out form
