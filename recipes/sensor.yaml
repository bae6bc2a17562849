# A sensor's streams: add --data.path FILE_OR_FOLDER --data.target COLUMN --data.sequence COLUMN --data.window N
extends: table
data_type: sensor
