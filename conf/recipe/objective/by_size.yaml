# Cross-entropy, and for a transformer from size=2 on R-Drop, which pays only in a long run.
_target_: cipherseq.training.objectives.${by_family:cross_entropy,{transformer:${sized:{1:cross_entropy,2:r_drop,3:r_drop}}}}
_partial_: true
