"""The bridge to the Digital Slide Archive."""
