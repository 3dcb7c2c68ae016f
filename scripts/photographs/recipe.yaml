description: Embodiment tokens for a few hundred photographs, with every clear question and its mirror image.
extends: embodiment_coco
counts:
  cot: all
  direct: all
schedule: [0.7, 0.5, 0.3, 0.3]
mirror: true
