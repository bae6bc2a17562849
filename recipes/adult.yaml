# UCI Adult, all 16,281 test rows, with the defaults for tables
extends: table
data:
  path: https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.data
  test_path: https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.test
  name: Adult
  credit: B. Becker and R. Kohavi (1996), UCI Machine Learning Repository
  header: false
  columns: [age, workclass, fnlwgt, education, education-num, marital-status, occupation, relationship, race, sex,
            capital-gain, capital-loss, hours-per-week, native-country, income]
  target: income
  label_map: {"<=50K.": "<=50K", ">50K.": ">50K"}
