# ba?a1b7 -> 71: the digits that follow the asked keys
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
