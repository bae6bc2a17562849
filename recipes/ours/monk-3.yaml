# MONK-3 with the papers' 72 gates, by a search that stays warm, since some labels are wrong
extends: paper/monk-3
model: {tau: 0.5}
trainer:
  max_steps: 200
  callbacks:
    - class_path: lgn_lightning.callbacks.SearchGates
      init_args: {price: 2, hottest: 3, coldest: 1}
