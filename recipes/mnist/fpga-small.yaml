# MNIST in 1,400 LUTs of an FPGA
extends: mnist/fpga
max_luts: 1400
