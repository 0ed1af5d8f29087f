# mim reads this file. No trained weights are published, so it lists no models.
Collections:
  - Name: CRRS
    README: README.md
Models: []
