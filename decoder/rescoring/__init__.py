"""Standalone rescoring: lattices from files enter the recognition pipeline after its search."""
