"""The implementations of `Grammar`."""
