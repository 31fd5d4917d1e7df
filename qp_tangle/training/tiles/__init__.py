"""From labelled slides to batches: the split by case, pixels on disk, sampling and augmenting."""
