_target_: experts.Experts
_partial_: true
count: 4
best: 1
