"""One slide, then many: settings, results on disk, and batches."""
