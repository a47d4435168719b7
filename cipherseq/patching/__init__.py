"""Rules that cut a byte sequence into patches while reading only its prefix."""
