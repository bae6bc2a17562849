# A W&B sweep over a recipe: wandb sweep recipes/sweep.yml, then wandb agent SWEEP_ID.
# Each trial's model is in its W&B artifact. To run several agents at once, start each in a folder of its own.
method: bayes
metric: {name: val/accuracy, goal: maximize}
command: [lgn, fit, --config, digits, --out, runs/sweep, --wandb, "${args}"]
parameters:
  model.depth: {values: [2, 3, 4, 6]}
  model.tnorm: {values: [product, zadeh, lukasiewicz]}
  model.sampler: {values: [softmax, gumbel]}
  model.init: {values: [gaussian, residual_ab]}
  model.lr: {distribution: log_uniform_values, min: 0.01, max: 0.3}
  model.tau: {distribution: log_uniform_values, min: 2.0, max: 30.0}
