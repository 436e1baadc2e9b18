"""Similarities and text, from which models find neighbours."""

from recnb.features.item_matrices import adjusted_cosines, block_factors, co_ratings
from recnb.features.links import pcc, trust_links, vss
from recnb.features.neighbours import from_embeddings, item_neighbours
from recnb.features.text import summary_terms, tag_terms, words

__all__ = [
    "adjusted_cosines",
    "block_factors",
    "co_ratings",
    "from_embeddings",
    "item_neighbours",
    "pcc",
    "summary_terms",
    "tag_terms",
    "trust_links",
    "vss",
    "words",
]
