defaults:
  - cpu
  - _self_

accelerator: cuda
precision: bf16-mixed
