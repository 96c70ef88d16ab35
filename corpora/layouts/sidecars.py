"""Directories in which each audio file has its transcript in a sidecar file with the same stem."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from corpora.directories import walk_files
from corpora.labels import Label, parse_tier_name, read_textgrid, read_timit
from corpora.textfile import read_text
from corpora.utterance import Utterance

# TIMIT's .txt starts with sample numbers, so its .wrd must come first.
_SUFFIXES = (".wrd", ".textgrid", ".lab", ".txt")
_NON_WORD_LABELS = {"sil", "sp", "spn", "<eps>"}
_MIN_TURN_GAP = 1.0
"""A pause of this many seconds ends a speaker's turn."""


def read_sidecars(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Yield the utterances of `files`. A file in a subdirectory of `directory` has that subdirectory as its speaker."""
    paths = {(path.parent, path.stem, path.suffix.lower()): path for path in walk_files(directory)}
    for file in files:
        speaker = None if file.parent == directory else file.parent.name
        sidecar = next(filter(None, (paths.get((file.parent, file.stem, suffix)) for suffix in _SUFFIXES)), None)
        if sidecar is None:
            yield Utterance(file, None, speaker)
        elif sidecar.suffix.lower() == ".textgrid":
            yield from list(_read_textgrid_utterances(file, sidecar, speaker)) or [Utterance(file, None, speaker)]
        else:
            is_timit = sidecar.suffix.lower() == ".wrd"
            words = [label.text for label in read_timit(sidecar)] if is_timit else read_text(sidecar).split()
            yield Utterance(file, " ".join(words), speaker, origin=str(sidecar))


def _read_textgrid_utterances(file: Path, textgrid: Path, speaker: str | None) -> Iterator[Utterance]:
    """Yield one utterance for a single speaker's word tier, or else one for each turn of each speaker."""
    tiers: dict[str, dict[str, list[Label]]] = defaultdict(lambda: defaultdict(list))
    for name, labels in read_textgrid(textgrid).items():
        owner, kind = parse_tier_name(name)
        tiers[kind][owner] += [label for label in labels if label.text not in _NON_WORD_LABELS]
    words = {owner: sorted(labels) for owner, labels in tiers["words"].items()}
    if len(words) == 1 and ("" in words or tiers["turns"].keys() <= words.keys()):
        [(owner, labels)] = words.items()
        yield Utterance(file, " ".join(label.text for label in labels), owner or speaker, origin=str(textgrid))
        return
    turns = tiers["turns"] | {owner: _group_turns(labels) for owner, labels in words.items()}
    for owner, labels in turns.items():
        for start, end, text in labels:
            turn_speaker = owner if owner and len(turns) > 1 else speaker
            yield Utterance(file, text, turn_speaker, start=max(start, 0), end=end, origin=str(textgrid))


def _group_turns(words: list[Label]) -> list[Label]:
    turns: list[list[Label]] = []
    for word in words:
        if not turns or word.start - turns[-1][-1].end >= _MIN_TURN_GAP:
            turns.append([])
        turns[-1].append(word)
    return [Label(turn[0].start, turn[-1].end, " ".join(word.text for word in turn)) for turn in turns]
