"""Models that give each user and item a vector."""
