# Papers: Breast Cancer (Ljubljana), 5 × 128 gates. `benchmarks.papers` gives it their 207 training and 70 test rows
extends: paper/base
data_type: table
data:
  path: https://archive.ics.uci.edu/ml/machine-learning-databases/breast-cancer/breast-cancer.data
  name: Breast Cancer
  credit: M. Zwitter and M. Soklic, Institute of Oncology, Ljubljana (1988), UCI Machine Learning Repository
  header: false
  columns: [class, age, menopause, tumor-size, inv-nodes, node-caps, deg-malig, breast, breast-quad, irradiat]
  target: class
  categorical: [deg-malig]
  min_count: 1
  drop_incomplete: true
  test_fraction: 0.2527
  val_fraction: 0
model: {depth: 5, width: 128, tau: 20}
baseline: {depth: 2, width: 8, lr: 0.001, max_steps: 600}
trainer: {max_steps: 1000}
