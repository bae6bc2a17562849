# Papers: MONK-3, 6 × 12 gates
extends: paper/monk-1
data:
  path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-3.train
  test_path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-3.test
  name: MONK-3
  batch_size: 16
model: {width: 12, tau: 2, lr: 0.3, weight_decay: 0}
