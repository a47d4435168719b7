# @package _global_
# C1 with grouped-query attention.
defaults:
  - override /model: transformer
  - override /model/positional: sinusoidal
  - override /model/attention: gqa
  - override /model/norm: layernorm
  - override /recipe: study

hydra:
  job:
    name: C3 GQA  # its label in reports
