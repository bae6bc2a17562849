data_type: digits
model:
  layers:
    - {type: LogicConv2d, out_channels: 4, depth: 2, padding: 1, parametrisation: truth_table}
    - {type: OrPool2d}
    - {type: LogicLayer, out_features: 20, wiring: learned, candidates: 3, sampler: gumbel}
trainer: {max_steps: 40}
