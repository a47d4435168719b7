"""The parts that the cores are built from. B is batch, L length, D width, H heads, d head width."""
