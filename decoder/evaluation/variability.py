"""Test sets of increasing pronunciation variability, built like the sets S1, S2 and S3 of Bisikalo et al."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from corpora import Utterance
from decoder.runtime.errors import DecoderError

PAPER_VARIABILITIES = (1.3, 1.9, 3.1)
"""The paper's mean numbers of variants per word."""
_S1_SPEAKERS = 2
_S2_ADDED_SPEAKERS = 10
_S3_ADDED_SPEAKERS = 50
_MIN_SPEAKERS = _S1_SPEAKERS + 2


def select_variability_sets(utterances: Sequence[Utterance]) -> dict[str, set[str]]:
    """Return the speakers of S1, S2 and S3. The selection does not depend on recognition results.

    S1 has the two speakers with the most utterances in the largest group. S2 adds ten, from that group first, but at
    most half of the remaining speakers. S3 adds fifty to S1, round-robin from all groups.

    Raises:
        DecoderError: There are fewer than four speakers.
    """
    counts = Counter(utterance.speaker for utterance in utterances if utterance.speaker)
    if len(counts) < _MIN_SPEAKERS:
        raise DecoderError(f"building S1, S2 and S3 requires at least {_MIN_SPEAKERS} speakers, got {len(counts)}")
    group_by_speaker = {utterance.speaker: utterance.group for utterance in utterances}
    speakers_by_group = defaultdict(list)
    for speaker, _ in counts.most_common():
        speakers_by_group[group_by_speaker[speaker]].append(speaker)
    groups = sorted(speakers_by_group.values(), key=len, reverse=True)
    grouped = list(chain(*groups))
    s1, remaining = set(grouped[:_S1_SPEAKERS]), grouped[_S1_SPEAKERS:]
    interleaved = [speaker for speaker in chain(*zip_longest(*groups)) if speaker and speaker not in s1]
    s2 = s1 | set(remaining[: min(_S2_ADDED_SPEAKERS, len(remaining) // 2)])
    return {"S1": s1, "S2": s2, "S3": s1 | set(interleaved[:_S3_ADDED_SPEAKERS])}
