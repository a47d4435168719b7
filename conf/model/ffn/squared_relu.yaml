_target_: cipherseq.nn.feedforward.SquaredReLU
_partial_: true
