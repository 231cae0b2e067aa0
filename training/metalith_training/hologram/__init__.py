"""REDCNN: from a field to the image, and so the hologram, that makes it."""
