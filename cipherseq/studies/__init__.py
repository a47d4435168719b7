"""The reasoning of a study, as pure functions: from finished runs to verdicts, and to the next runs."""
