"""Decoding graphs: grammars and transcripts composed with the lexicon and the HMM topology."""
