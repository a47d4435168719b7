# abc -> cba
defaults:
  - generated
  - _self_

task:
  _target_: cipherseq.data.tasks.reverse
floor:
  _target_: cipherseq.data.tasks.shuffled
  _partial_: true
