_target_: cipherseq.training.schedules.warmup_cosine
_partial_: true
warmup_steps: 100
