# @package _global_
# C1 with byte patches in place of BPE tokens.
defaults:
  - override /model: blt
  - override /model/positional: sinusoidal
  - override /model/attention: mha
  - override /model/norm: layernorm
  - override /recipe: study

hydra:
  job:
    name: C5 BLT  # its label in reports
