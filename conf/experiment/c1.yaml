# @package _global_
# The base: sinusoidal positions, MHA, LayerNorm and BPE targets.
defaults:
  - override /model: transformer
  - override /model/positional: sinusoidal
  - override /model/attention: mha
  - override /model/norm: layernorm
  - override /recipe: study

hydra:
  job:
    name: C1 base  # its label in reports
