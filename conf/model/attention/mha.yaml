_target_: cipherseq.nn.attention.MultiHeadAttention
_partial_: true
