"""Measurement and classification of stop consonants, after Ali et al."""
