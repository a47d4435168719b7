_target_: cipherseq.nn.positional.Positional
_partial_: true
