# Six moods of a song at once: add --data.path TRAIN --data.test_path TEST
extends: table
data:
  target: [amazed-suprised, happy-pleased, relaxing-calm, quiet-still, sad-lonely, angry-aggresive]
  task: multilabel
  name: Emotions
  credit: K. Trohidis, G. Tsoumakas, G. Kalliris and I. Vlahavas (2008)
