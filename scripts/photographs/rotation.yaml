description: Rotation tokens for a grounded model, with every clear question and its mirror image.
extends: rotation
counts:
  cot: all
  direct: 0
schedule: [0.6]
mirror: true
balance: false # aligned people are so few that balancing would drop four questions in five
