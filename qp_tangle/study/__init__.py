"""A whole study in one run: from slides to a table with a row for each donor."""
