_target_: cipherseq.nn.mixers.hybrid
_partial_: true
other:  # it alternates with attention
  _target_: cipherseq.nn.delta.GatedDeltaRule
  _partial_: true
