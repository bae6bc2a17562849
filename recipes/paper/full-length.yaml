# Overlay: the papers' own training of images, 200,000 steps of 100 at a constant rate
data: {batch_size: 100}
model: {lr: 0.01, schedule: constant, weight_decay: 0}
trainer: {max_steps: 200000, val_check_interval: 2000}
