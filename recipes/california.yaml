# California house values, by regression: add --data.path TRAIN --data.test_path TEST
extends: table
data:
  target: target
  task: regression
  name: California housing
  credit: R. K. Pace and R. Barry (1997), with gaps and a column of categories by A. Géron
