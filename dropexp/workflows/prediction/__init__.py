"""Predicting new examples with a study's trained networks."""
