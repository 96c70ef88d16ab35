"""Typed fields such as dates and amounts: their definition files, validation and ranges."""
