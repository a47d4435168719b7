_target_: cipherseq.nn.norm.LayerNorm
_partial_: true
