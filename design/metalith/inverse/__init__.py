"""The inverse loop, in PyTorch: from a problem to the cells that solve it."""
