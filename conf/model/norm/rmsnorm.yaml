_target_: cipherseq.nn.norm.RMSNorm
_partial_: true
