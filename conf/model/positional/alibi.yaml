_target_: cipherseq.nn.relative.ALiBi
_partial_: true
cross: true  # cross-attention gets the bias too, by the distance from target to source; the paper has none there
