"""Audio input, manifests, corpus layouts and time-aligned labels."""

from corpora.audio import SAMPLE_RATE, Audio, AudioSource, Pipe, Seconds, read_audio
from corpora.corpus import read_corpus, split_by_speaker
from corpora.errors import AudioError, CorpusError, ManifestError
from corpora.manifest import read_manifest, write_manifest
from corpora.utterance import Utterance

__all__ = [
    "SAMPLE_RATE",
    "Audio",
    "AudioError",
    "AudioSource",
    "CorpusError",
    "ManifestError",
    "Pipe",
    "Seconds",
    "Utterance",
    "read_audio",
    "read_corpus",
    "read_manifest",
    "split_by_speaker",
    "write_manifest",
]
