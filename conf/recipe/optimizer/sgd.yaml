_target_: torch.optim.SGD
_partial_: true
lr: ${sized:0.7}
momentum: 0.0
