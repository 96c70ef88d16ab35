"""Training and tuning of acoustic models."""
