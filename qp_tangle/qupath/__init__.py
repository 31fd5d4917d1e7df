"""QuPath projects: reading them as data, and writing them through paquo."""
