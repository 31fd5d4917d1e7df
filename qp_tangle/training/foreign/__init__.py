"""Models that other tools trained, made into models with a card."""
