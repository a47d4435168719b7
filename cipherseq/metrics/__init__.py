"""Scores for decoded text, as torchmetrics classes."""
