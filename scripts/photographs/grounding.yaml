# Settings of `ground` for some 800 photographs on two cores.
epochs: 4
patches: 112
language_layers: 6
