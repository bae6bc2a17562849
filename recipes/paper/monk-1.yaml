# Papers: MONK-1, 6 × 24 gates
extends: paper/base
data_type: table
data:
  path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-1.train
  test_path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-1.test
  name: MONK-1
  credit: S. Thrun et al. (1991), UCI Machine Learning Repository
  header: false
  separator: " "
  # Each line starts with a space.
  columns: [blank, class, a1, a2, a3, a4, a5, a6, id]
  target: class
  ignore: [blank, id]
  categorical: [a1, a2, a3, a4, a5, a6]
  # The benchmark's test file holds all 432 inputs, the training ones among them.
  score_trained_rows: true
  # The few training rows are all needed, so the last weights are taken.
  val_fraction: 0
  # The noise of small batches drives each mixture to one gate.
  batch_size: 32
model: {depth: 6, width: 24, tau: 1, lr: 0.6, wiring: unique, weight_decay: 0.01}
baseline: {depth: 1, width: 8, lr: 0.01}
trainer: {max_steps: 10000}
