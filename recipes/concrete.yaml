# The strength of concrete, by regression: add --data.path TRAIN --data.test_path TEST
extends: table
data:
  target: target
  task: regression
  name: Concrete compressive strength
  credit: I-C. Yeh (1998), UCI Machine Learning Repository
