# Six activities from a phone's motion sensors, on unseen people: add --data.path FOLDER
extends: sensor
data:
  target: activity
  sequence: recording
  group: subject
  window: 128
  stride: 64
  name: Smartphone activities
  credit: J. Reyes-Ortiz, D. Anguita et al. (2015), UCI Machine Learning Repository. Not for commercial use
