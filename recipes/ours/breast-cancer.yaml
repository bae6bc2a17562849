# Breast Cancer with the papers' 640 gates, by the search that suits MONK-3's noise
extends: paper/breast-cancer
model: {tau: 0.5}
trainer:
  max_steps: 200
  callbacks:
    - class_path: lgn_lightning.callbacks.SearchGates
      init_args: {price: 2, hottest: 3, coldest: 1, moves_per_gate: 2000}
