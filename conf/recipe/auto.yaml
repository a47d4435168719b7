# @package _global_
# Chooses by the training data: local for aligned pairs, strings for short ones, translation for sentences, and
# language for a text alone. cipherseq/runs/recipes.py has the rule.
defaults:
  - local
