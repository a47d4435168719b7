_target_: cipherseq.training.schedules.halving
_partial_: true
after_epochs: 5
every_epochs: 0.5
