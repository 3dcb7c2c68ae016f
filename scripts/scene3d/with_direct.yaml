description: The scene3d_chains recipe, with each question also answered in a word.
extends: scene3d_chains
counts:
  direct: all
