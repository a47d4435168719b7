# Each batch twice, so a step costs twice as much. It needs dropout.
_target_: cipherseq.training.objectives.r_drop
_partial_: true
weight: 3.0  # the paper has 5 for translation
