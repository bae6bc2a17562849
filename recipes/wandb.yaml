# Overlay: log to Weights & Biases, like --wandb
wandb: true
