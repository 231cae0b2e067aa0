"""Metasurface design: specs, the inverse loop, validation, layouts and reports."""
