"""Serialization and plotting of results and lattices."""
