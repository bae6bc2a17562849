# Overlay: the papers' own training of a table, 100,000 steps of 100 at a constant rate
extends: paper/full-length
model: {grad_factor: 1}
trainer: {max_steps: 100000}
