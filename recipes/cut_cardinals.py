"""Extract the cardinals from read sentences, at word boundaries from forced alignment (model-labeled).

    python recipes/cut_cardinals.py MANIFEST OUT

A single "one" or "two" in a sentence is a function word of a few tens of milliseconds, so only numbers of ten or
more are extracted.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import soundfile

from corpora import SAMPLE_RATE, Utterance, read_audio, read_manifest, write_manifest
from decoder import Aligner


def extract_cardinals(manifest: Path, output_directory: Path) -> Iterator[Utterance]:
    """Write each cardinal in `manifest` to a FLAC file in `output_directory`, and yield its utterance."""
    aligner, utterances = Aligner(scorer="large"), read_manifest(manifest, need_text=True)
    language = aligner.model.language
    for utterance, aligned in zip(utterances, aligner.align_all(utterances), strict=True):
        words = [word.word for word in aligned.words]
        for start_index, end_index, digits in language.number_parser.extract_numbers(words):
            if len(digits) > 1 and language.get_fst("cardinal").accepts(words[start_index:end_index]):
                times = aligned.words[start_index].start, aligned.words[end_index - 1].end
                start, end = (round(time * SAMPLE_RATE) for time in times)
                path = output_directory / f"{utterance.path.stem}-{start_index}.flac"
                soundfile.write(path, read_audio(utterance.path).samples[start:end].clip(-1, 1), SAMPLE_RATE)
                yield Utterance(
                    path, " ".join(words[start_index:end_index]), utterance.speaker, utterance.group, "cardinal"
                )


if __name__ == "__main__":
    directory = Path(sys.argv[2])
    directory.mkdir(parents=True, exist_ok=True)
    write_manifest(directory / "cut-cardinals.tsv", list(extract_cardinals(Path(sys.argv[1]), directory)))
