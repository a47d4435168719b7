# @package _global_
model:
  width: 1000
  cells: 1000
  layers: 4
