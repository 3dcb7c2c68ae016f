description: The scene3d recipe for a small model, which learns only to answer step by step.
extends: scene3d

counts:
  direct: 0 # at this size they stay at chance

# Only a question of distance teaches the distance tokens.
questions: {side: 3, front: 3, distance: 3, sight: 1}

schedule: [0.4]
