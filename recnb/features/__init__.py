"""Similarities and text, from which models find neighbours."""

from recnb.features.neighbours import from_embeddings, item_neighbours
from recnb.features.text import summary_terms, tag_terms, words

__all__ = ["from_embeddings", "item_neighbours", "summary_terms", "tag_terms", "words"]
