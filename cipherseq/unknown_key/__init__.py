"""Reading cipher text under keys that the model has never seen."""
