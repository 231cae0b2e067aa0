"""A fast time-domain solver of whole surfaces, made for the design loop. `model.CoupledSurface` is its face."""
