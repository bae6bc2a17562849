# Overlay: train on every training image, as the papers do, once the settings have been chosen
data: {val_fraction: 0}
