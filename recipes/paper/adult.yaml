# Papers: Adult without its incomplete rows, one-hot, 5 × 256 gates
extends: [adult, paper/base]
data:
  drop_incomplete: true
  ignore: [fnlwgt, education-num]
  one_hot: true
  min_count: 1
  # The papers do not give their bins.
  bins: 5
model: {depth: 5, width: 256, tau: 10, lr: 0.2}
baseline: {depth: 2, width: 32}
trainer: {max_steps: 4000}
