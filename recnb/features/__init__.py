"""Similarities and text, from which models find neighbours."""
