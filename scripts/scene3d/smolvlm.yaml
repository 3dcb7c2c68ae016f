# SmolVLM-256M on two cores. What is not named here is chosen for a small model.
max_steps: 1200
batch_size: 16
image_size: 384
soft_targets: 6
learning_rate: 0.001
image_fit: squash
