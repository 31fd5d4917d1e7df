"""Masks to polygons and back, with no knowledge of slides."""
