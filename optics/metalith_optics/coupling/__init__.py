"""A fast time-domain solver of whole surfaces, for the design loop. Start at `model.CoupledSurface`."""
