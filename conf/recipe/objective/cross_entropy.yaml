_target_: cipherseq.training.objectives.cross_entropy
_partial_: true
