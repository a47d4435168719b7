# b7x3c0 -> x3c0b7: the same pairs in another order. Only the digits are scored.
defaults:
  - generated
  - _self_

task:
  _target_: cipherseq.data.tasks.mqar
floor:
  _target_: cipherseq.data.tasks.commonest_unused_value
  _partial_: true
scored: "0123456789"
shortest: 8  # keys
longest: 8
longer: [2, 3]
