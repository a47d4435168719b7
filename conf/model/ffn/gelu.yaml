_target_: cipherseq.nn.feedforward.GELU
_partial_: true
