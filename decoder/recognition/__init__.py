"""The pipeline from audio to a result, and its public interfaces: `Recognizer`, `Stream` and `Aligner`."""
