"""From people's clicks and outlines to the truth that training and evaluation use."""
