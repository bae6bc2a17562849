# scikit-learn's 8 × 8 digits: no download, a few seconds
data_type: digits
data:
  thresholds: 4
  augment: {rotate: 8, scale: 0.08, elastic: 0.15}
model: {depth: 3, width: 4000, tau: 5}
trainer: {max_steps: 3000, val_check_interval: 1000}
