"""Laplace's approximation, for a model with group effects."""
