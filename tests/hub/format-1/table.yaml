# The run behind last.ckpt, on the rows of support.people()
data_type: table
data: {target: label, bins: 3}
model: {depth: 2, width: 12, sampler: gumbel}
trainer: {max_steps: 40}
