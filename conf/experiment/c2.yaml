# @package _global_
# C1 with RoPE.
defaults:
  - override /model: transformer
  - override /model/positional: rope
  - override /model/attention: mha
  - override /model/norm: layernorm
  - override /recipe: study

hydra:
  job:
    name: C2 RoPE  # its label in reports
