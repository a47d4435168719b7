# Add trainer.accelerator=cpu for CPU processes, or trainer.precision=bf16-mixed on GPUs.
defaults:
  - cpu
  - _self_

accelerator: auto
devices: 2
strategy: ddp
