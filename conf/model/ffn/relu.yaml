_target_: cipherseq.nn.feedforward.ReLU
_partial_: true
