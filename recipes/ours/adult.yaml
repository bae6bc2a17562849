# Adult with the papers' 1,280 gates and their bits, by learned wiring and freezing
extends: paper/adult
model: {depth: 2, width: [768, 512], wiring: learned, init: residual_ab, lr: 0.05, schedule: constant, freeze: 0.7}
