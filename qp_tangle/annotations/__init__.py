"""Points, boxes and outlines: one type in memory, and a module per file format."""
