# SmolVLM-256M on two cores. What is not named here is chosen for a small model.
max_steps: 1500
batch_size: 16
soft_targets: 6
train_embeddings: only
lora_rank: 32
lora_alpha: 32
learning_rate: 0.002
image_fit: squash
