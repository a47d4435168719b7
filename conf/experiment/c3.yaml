# @package _global_
# C1 with grouped-query attention.
defaults:
  - override /model: transformer
  - override /model/positional: sinusoidal
  - override /model/attention: gqa
  - override /model/norm: layernorm
  - override /recipe: study
