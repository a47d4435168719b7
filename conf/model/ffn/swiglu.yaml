_target_: cipherseq.nn.feedforward.SwiGLU
_partial_: true
