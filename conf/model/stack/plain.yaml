_target_: cipherseq.nn.stack.Stack
_partial_: true
