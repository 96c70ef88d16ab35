"""PocketSphinx with its own English model and default beams, restricted to a loop of the grammar's weighted words.

As a program it reads a JSON file of vocabularies and of [path, grammar] rows, and imports nothing of soundscheme's.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr
from pocketsphinx import Decoder

SAMPLE_RATE = 16_000


def load_transcriber(
    vocabularies: dict[str, dict[str, float]], lattices: Path | None = None
) -> Callable[[Path, str], str]:
    """Return a function from an audio path and a grammar's name to PocketSphinx's transcript.

    Args:
        vocabularies: Each grammar's words, with their weights.
        lattices: A directory to which each file's lattice is written.
    """
    decoders = {}
    for grammar, words in vocabularies.items():
        decoders[grammar] = decoder = Decoder(lm=None, bestpath=False, wip=1e-3, loglevel="FATAL")
        known_words = [word for word in words if word not in ("a", "and") and decoder.lookup_word(word)]
        loop = " | ".join(f"/{words[word]}/ {word}" for word in known_words)
        decoder.add_jsgf_string(grammar, f"#JSGF V1.0; grammar g; public <top> = ({loop})+;")
        decoder.activate_search(grammar)

    def transcribe(path: Path, grammar: str) -> str:
        samples, rate = soundfile.read(path, dtype="float32")
        samples = samples - samples.mean()
        samples = soxr.resample(samples, rate, SAMPLE_RATE) if rate != SAMPLE_RATE else samples
        decoder = decoders[grammar]
        decoder.start_utt()
        decoder.process_raw((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes(), full_utt=True)
        decoder.end_utt()
        text = decoder.hyp().hypstr if decoder.hyp() else ""
        if lattices and (lattice := decoder.get_lattice()):
            lattice.write_htk(str(lattices / f"{path.stem}.slf"))
        return text

    return transcribe


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    transcriber = load_transcriber(job["vocabularies"])
    for row in job["rows"]:
        print(transcriber(*row))
