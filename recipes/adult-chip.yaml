# UCI Adult in 1,536 bytes and 480 instructions of a Cortex-M0+
extends: adult
max_flash: 1536
max_instructions: 480
