"""THETA, the tau-PET score of Gebre et al."""
