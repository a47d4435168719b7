_target_: cipherseq.patching.patcher.SpacePatcher
_partial_: true
longest: 8
