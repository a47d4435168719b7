"""The formulas that the models are built from. B is batch, L length, D width, H heads, d head width."""
