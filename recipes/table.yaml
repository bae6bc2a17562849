# Your own table: add --data.path FILE --data.target COLUMN
data_type: table
methods:
  refit:
    data: {binning: mixed, val_fraction: null}
