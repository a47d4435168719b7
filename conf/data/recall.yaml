# b7x3c0a1 -> 170: the digits that follow the keys a, b and c
defaults:
  - generated
  - _self_

task:
  _target_: cipherseq.data.tasks.recall
floor:
  _target_: cipherseq.data.tasks.commonest_value
  _partial_: true
shortest: 3  # keys
longest: 6
