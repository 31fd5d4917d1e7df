"""Scoring a model against labels, and reviewing where the two disagree."""
