"""Importing other solvers' parameter sweeps as data sets. Imports no torch."""
