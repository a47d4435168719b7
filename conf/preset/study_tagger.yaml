# @package _global_
recipe:
  tokenizer: bytes
