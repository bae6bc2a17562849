# Your own images: add --data.path FOLDER_OR_HUB_ID
data_type: images
methods:
  refit:
    data: {val_fraction: null}
  gradient:
    model: {init: gaussian}
