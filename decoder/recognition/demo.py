"""A demonstration on the synthesised utterances that ship with the package."""

from pathlib import Path

from corpora import Utterance, read_manifest
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.result import Result

DEMO_MANIFEST = Path(__file__).parents[1] / "clips" / "demo-synthetic.tsv"


def demo() -> list[tuple[Utterance, Result]]:
    """Recognise the shipped utterances with the default options, and return each with its result."""
    recognizer = Recognizer()
    return [(utterance, recognizer.recognize(utterance)) for utterance in read_manifest(DEMO_MANIFEST)]
