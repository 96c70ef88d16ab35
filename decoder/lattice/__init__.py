"""Lattices, and the algorithms that rescore and combine them."""
