_target_: cipherseq.nn.delta.GatedDeltaRule
_partial_: true
