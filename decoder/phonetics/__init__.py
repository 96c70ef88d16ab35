"""Phonetic analysis: the phoneme and stop classifiers of Černocký et al., Ali et al. and El Ghazi et al."""
