"""A trained model with its tokenizers: predicting, scoring and rescoring. Nothing here needs Lightning."""
