_target_: cipherseq.patching.patcher.FixedPatcher
_partial_: true
size: 4
