"""Fitting and exporting networks. No other package imports torch."""
