_target_: cipherseq.nn.mixers.attention
_partial_: true
