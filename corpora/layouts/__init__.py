"""Readers for corpus layouts. `corpora.read_corpus` selects among them."""
