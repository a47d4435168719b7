defaults:
  - _self_
  - data: auto

output: null  # the folder to write into
