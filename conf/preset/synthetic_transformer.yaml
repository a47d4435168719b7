# @package _global_
defaults:
  - study_transformer
