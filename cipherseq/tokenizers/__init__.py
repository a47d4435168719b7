"""Tokenizers. Lines are bytes throughout: UTF-8 for text, raw for cipher text."""
