"""From a config or a stored run to objects. Hydra stops here."""
