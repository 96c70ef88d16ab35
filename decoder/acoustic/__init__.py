"""Acoustic scorers, which map feature frames to log scores of tied HMM states."""
