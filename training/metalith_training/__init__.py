"""Data sets, networks, training and evaluation."""
