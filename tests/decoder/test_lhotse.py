"""Interoperability with Lhotse: its manifests are read, and it reads the CTM output."""

import pytest
import soundfile

from corpora import SAMPLE_RATE, read_audio

lhotse = pytest.importorskip("lhotse", reason="needs lhotse, which needs torch")


def test_lhotse_round_trip(run_cli, pin_path, tmp_path):
    soundfile.write(tmp_path / "pin.wav", read_audio(pin_path).samples, SAMPLE_RATE)
    recording = lhotse.Recording.from_file(tmp_path / "pin.wav")
    supervision = lhotse.SupervisionSegment("s", "pin", 0, recording.duration, text="0742")
    supervisions = lhotse.SupervisionSet.from_segments([supervision])
    cuts = lhotse.CutSet.from_manifests(lhotse.RecordingSet.from_recordings([recording]), supervisions)
    cuts.to_file(tmp_path / "cuts.jsonl.gz")

    (tmp_path / "words.ctm").write_text(run_cli("align", tmp_path / "cuts.jsonl.gz", "--format", "ctm")[1])
    [aligned] = supervisions.with_alignment_from_ctm(tmp_path / "words.ctm")
    assert [item.symbol for item in aligned.alignment["word"]] == ["oh", "seven", "forty", "two"]
