# Papers: MONK-2, 6 × 12 gates
extends: paper/monk-1
data:
  path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-2.train
  test_path: https://archive.ics.uci.edu/ml/machine-learning-databases/monks-problems/monks-2.test
  name: MONK-2
  # These gates can hardly fit this rule, and noise only hinders them.
  batch_size: 128
model: {width: 12, wiring: random, grad_factor: 2}
trainer: {max_steps: 8000}
