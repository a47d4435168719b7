"""What the commands share. Heavy imports wait until the arguments are parsed, so `--help` is instant."""
