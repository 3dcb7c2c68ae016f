description: The scene3d_chains recipe, with each image's mirror image.
extends: scene3d_chains
mirror: true
