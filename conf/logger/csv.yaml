# No tracker: every run writes curves.csv anyway.
