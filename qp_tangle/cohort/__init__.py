"""Statistics over many slides."""
