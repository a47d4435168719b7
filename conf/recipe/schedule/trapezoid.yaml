# Warm-up, flat, and a linear fall over the last 70% of the steps: +recipe.schedule.decay_share changes that share.
_target_: cipherseq.training.schedules.trapezoid
_partial_: true
warmup_steps: ${oc.select:shapes.warmup_steps,50}
