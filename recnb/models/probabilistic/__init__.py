"""Models in which each item is a 0/1 variable."""
