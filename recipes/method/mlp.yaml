# Overlay: a ReLU network of the recipe's baseline size, in place of the gates
model_type: mlp
trainer: {max_steps: 2000, precision: 32-true}
