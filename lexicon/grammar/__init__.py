"""Grammars: the accepted word sequences and their answers. `loader` builds a `Grammar`; `kinds` implements it."""
