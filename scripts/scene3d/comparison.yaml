# What every run of compare_scene3d.sh shares.
max_steps: 500
batch_size: 16
lora_rank: 32
lora_alpha: 32
learning_rate: 0.002
image_fit: squash
