# Any further entry with a _target_ is added as a Lightning callback.
decode:
  validation_lines: 32   # decoded at each validation; null is all of them
  validation_beam: true  # with the beam too, and not only greedily
  beam: 4                # scored beside greedy decoding; 1 turns it off
  stepwise: false        # true decodes a token at a time, even where whole-line passes are faster
  max_length: null       # of an output, in tokens; null follows from its source and the training pairs
  samples: 1
cost:
  sample_every: 10       # steps between two looks at memory
checkpoint:
  every_seconds: 60      # for last.ckpt, which is also saved at every validation
  keep_last: 0           # also keep the checkpoints of this many last validations, for `average`
