"""Two-way sync between a QuPath project and an archive folder."""
