"""Opening slides, reading them at any resolution, and finding their tissue and stains."""
