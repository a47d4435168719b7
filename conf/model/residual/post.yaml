_target_: cipherseq.nn.residual.PostNorm
_partial_: true
