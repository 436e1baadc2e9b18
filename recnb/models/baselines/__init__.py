"""Simple methods that a new one must beat."""
