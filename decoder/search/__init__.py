"""Viterbi beam search, and its uses: forced alignment, phone recognition and system combination."""
