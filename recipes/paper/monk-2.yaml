# Papers: MONK-2, 6 × 12 gates
extends: paper/monk-1
data:
  path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-2.train
  test_path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-2.test
  name: MONK-2
model: {width: 12}
