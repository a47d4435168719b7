_target_: cipherseq.nn.positional.Sinusoidal
_partial_: true
base: 10000
