# Muon for the hidden matrices, and AdamW for the rest. Its momentum is 0.9: +recipe.optimizer.momentum changes it.
_target_: cipherseq.training.muon.Muon
_partial_: true
lr: ${sized:2.0e-2}
weight_decay: 0.15
betas: [0.9, 0.98]  # AdamW's
fused: true         # AdamW's
