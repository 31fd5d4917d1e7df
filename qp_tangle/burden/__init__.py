"""From objects to counts, densities, hotspots and grades."""
