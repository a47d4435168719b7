# @package _global_
# C1 with RMSNorm.
defaults:
  - override /model: transformer
  - override /model/positional: sinusoidal
  - override /model/attention: mha
  - override /model/norm: rmsnorm
  - override /recipe: study

hydra:
  job:
    name: C4 RMSNorm  # its label in reports
