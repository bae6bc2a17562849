# The activities from raw readings in 4,096 bytes of a Cortex-M0+: add --data.path FOLDER
extends: activity
max_flash: 4096
