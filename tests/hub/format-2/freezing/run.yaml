# The run behind last.ckpt, which was stopped after step 72, while its gates and wires were being frozen
data_type: digits
model:
  layers:
    - {type: LogicLayer, out_features: 30, wiring: learned, candidates: 3}
    - {type: LogicLayer, out_features: 30, parametrisation: truth_table}
  rewire: 0.7
trainer: {max_steps: 120, val_check_interval: 65}
