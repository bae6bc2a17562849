# Your own images: add --data.path FOLDER_OR_HUB_ID
data_type: images
methods:
  gradient:
    model: {init: gaussian}
