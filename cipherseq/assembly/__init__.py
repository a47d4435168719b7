"""From a config to objects: a corpus, a model, a trainer and a run."""
