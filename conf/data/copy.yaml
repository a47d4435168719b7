# abc -> abc
defaults:
  - generated
  - _self_

task:
  _target_: cipherseq.data.tasks.copy
floor:
  _target_: cipherseq.data.tasks.shuffled
  _partial_: true
