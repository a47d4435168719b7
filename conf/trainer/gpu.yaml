defaults:
  - cpu
  - _self_

accelerator: cuda
precision: bf16-mixed  # a card without bf16, such as a T4, gets 16-mixed: fp16 with loss scaling
