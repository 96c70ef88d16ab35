"""Error rates, significance tests, and the report that compares the decision rules."""
