_target_: cipherseq.patching.entropy.EntropyPatcher
_partial_: true
rule: global      # global or monotonic
mean_length: 4.0  # the threshold is calibrated to this
longest: 6
