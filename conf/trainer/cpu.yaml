accelerator: cpu
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
compile: false
max_steps: null             # training ends at whichever of these two comes first
max_epochs: null
val_check_interval: null    # in optimiser steps; null is once an epoch
accumulate_grad_batches: 1
gradient_clip_val: 1.0
log_every_n_steps: 50
enable_progress_bar: true
