"""Errors in a user's recordings and manifests. Each message is one line that names the file."""


class CorpusError(Exception):
    """A recording or a list of recordings cannot be used."""


class AudioError(CorpusError):
    """A recording is missing, empty, damaged or too long."""


class ManifestError(CorpusError):
    """A manifest cannot be read."""
