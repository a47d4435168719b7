"""From a command line or a stored file to a checked, typed config. Hydra composes it here."""
