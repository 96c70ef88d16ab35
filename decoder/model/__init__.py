"""Loading and saving of model directories."""
