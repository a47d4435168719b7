_target_: cipherseq.nn.residual.PreNorm
_partial_: true
