"""Layers, losses, optimizers and the network, in NumPy alone."""
