# The same launcher on this machine, to try a sweep before it goes to a cluster. All jobs start at once.
defaults:
  - submitit_local

timeout_min: 240
