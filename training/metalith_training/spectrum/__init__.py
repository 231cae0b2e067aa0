"""The spectrum surrogate: cell to transmission."""
