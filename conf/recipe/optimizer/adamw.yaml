_target_: torch.optim.AdamW
_partial_: true
lr: ${sized:5.0e-3}
betas: [0.9, 0.98]
weight_decay: 0.01
fused: true
