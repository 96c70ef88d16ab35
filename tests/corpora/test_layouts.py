import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from corpora import AudioError, ManifestError, Utterance, read_corpus, split_by_speaker, write_manifest
from corpora.labels import Label, read_phone_labels, read_textgrid, read_timit, write_textgrid

AUDIO = object()
RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "audio/a.wav"}]}
SUPERVISION = {"recording_id": "r", "start": 0.25, "duration": 0.5, "channel": 1, "text": "one", "speaker": "ann"}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if content is AUDIO:
            soundfile.write(directory / name, np.random.default_rng(0).normal(0, 0.1, (8000, 2)), 8000, format="WAV")
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            (directory / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())


def build_expected(path, text, speaker, **overrides):
    return {"path": path, "text": text, "speaker": speaker, "start": 0, "end": None} | overrides


def build_transformed_cut(transform_name):
    recording = RECORDING | {"transforms": [{"name": transform_name, "kwargs": {}}]}
    return {"start": 0, "recording": recording, "supervisions": [SUPERVISION]}


LAYOUTS = {
    "kaldi": (
        "data/train",
        {
            "audio/a b.wav": AUDIO,
            "data/train/wav.scp": "u audio/a b.wav\r\n",
            "data/train/text": "\ufeffu\tone two\n\n",
        },
        build_expected("audio/a b.wav", "one two", None),
    ),
    "kaldi segments": (
        ".",
        {"a.wav": AUDIO, "wav.scp": "r a.wav", "segments": "u r 0.25 0.75", "text": "u one", "utt2spk": "u ann"},
        build_expected("a.wav", "one", "ann", start=0.25, end=0.75),
    ),
    "speechocean762": (
        ".",
        {
            "WAVE/S1/01.WAV": AUDIO,
            "test/wav.scp": "01\tWAVE/S1/01.WAV",
            "test/text": "01\tONE",
            "test/utt2spk": "01 s",
            "test/spk2age": "s\t7",
        },
        build_expected("WAVE/S1/01.WAV", "ONE", "s", group="child"),
    ),
    "nemo": (
        "m.json",
        {"a.wav": AUDIO, "m.json": {"audio_filepath": "a.wav", "duration": 0.5, "offset": 0.25, "text": "one"}},
        build_expected("a.wav", "one", None, start=0.25, end=0.75),
    ),
    "lhotse cuts": (
        "cuts.jsonl.gz",
        {
            "audio/a.wav": AUDIO,
            "cuts.jsonl.gz": {"start": 0.125, "recording": RECORDING, "supervisions": [SUPERVISION]},
        },
        build_expected("audio/a.wav", "one", "ann", start=0.375, end=0.875, channel=1),
    ),
    "lhotse resampled cuts": (
        "cuts.jsonl",
        {"audio/a.wav": AUDIO, "cuts.jsonl": build_transformed_cut("Resample")},
        build_expected("audio/a.wav", "one", "ann", start=0.25, end=0.75, channel=1),
    ),
    "lhotse array": (
        "c.json",
        {
            "audio/a.wav": AUDIO,
            "c.json": json.dumps([{"start": 0, "recording": RECORDING, "supervisions": [SUPERVISION]}], indent=1),
        },
        build_expected("audio/a.wav", "one", "ann", start=0.25, end=0.75, channel=1),
    ),
    "older common voice": (
        ".",
        {"clips/c.mp3": AUDIO, "validated.tsv": "client_id\tpath\tsentence\taccent\nid\tc.mp3\tone\tus\n"},
        build_expected("clips/c.mp3", "one", "id", group="us"),
    ),
    "lhotse supervisions": (
        ".",
        {"audio/a.wav": AUDIO, "x_recordings.jsonl": RECORDING, "x_supervisions.jsonl": SUPERVISION},
        build_expected("audio/a.wav", "one", "ann", start=0.25, end=0.75, channel=1),
    ),
    "text beside audio": (
        ".",
        {"ann/1_a_1.wav": AUDIO, "ann/1_a_1.txt": "Two,\nthree"},
        build_expected("ann/1_a_1.wav", "Two, three", "ann"),
    ),
    "timit": (
        ".",
        {"DR1/FA/S.WAV": AUDIO, "DR1/FA/S.TXT": "0 9 One two.", "DR1/FA/S.WRD": "0 5 one\n5 9 two"},
        build_expected("DR1/FA/S.WAV", "one two", "FA"),
    ),
    "an4": (
        ".",
        {"wav/x/fash/an1-fash-b.sph": AUDIO, "etc/an4_train.transcription": "<s> GO ONE </s> (an1-fash-b)"},
        build_expected("wav/x/fash/an1-fash-b.sph", "GO ONE", "fash"),
    ),
    "librispeech": (
        ".",
        {"d/8/1/8-1-0.flac": AUDIO, "d/8/1/8-1.trans.txt": "8-1-0 ONE DAY"},
        build_expected("d/8/1/8-1-0.flac", "ONE DAY", "8"),
    ),
    "fsdd": (".", {"recordings/7_theo_12.wav": AUDIO}, build_expected("recordings/7_theo_12.wav", "7", "theo")),
    "audiomnist": (".", {"data/01/0_01_3.wav": AUDIO}, build_expected("data/01/0_01_3.wav", "0", "01")),
    "speech commands": (
        ".",
        {"six/ab12_nohash_0.wav": AUDIO, "_background_noise_/hum.wav": AUDIO},
        build_expected("six/ab12_nohash_0.wav", "six", "ab12"),
    ),
    "common voice": (
        ".",
        {"clips/c.mp3": AUDIO, "validated.tsv": 'client_id\tpath\tsentence\nid\tc.mp3\t"One," he said\n'},
        build_expected("clips/c.mp3", '"One," he said', "id"),
    ),
    "esc": (
        ".",
        {
            "audio/1.wav": AUDIO,
            "meta/esc50.csv": "filename,category,esc10,src_file\n1.wav,dog,True,9\n2.wav,cat,False,8",
        },
        build_expected("audio/1.wav", "", "9"),
    ),
}


@pytest.mark.parametrize(("source_name", "files", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_is_read_and_converts_to_a_manifest(tmp_path, source_name, files, expected):
    write_files(tmp_path, files)
    write_manifest(tmp_path / "converted.tsv", read_corpus(tmp_path / source_name, need_text=True))
    for source in (tmp_path / source_name, tmp_path / "converted.tsv"):
        [utterance] = read_corpus(source)
        assert {key: getattr(utterance, key) for key in expected} == expected | {"path": tmp_path / expected["path"]}
        assert utterance.read_audio().duration == (0.5 if expected["end"] else 1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": "a a.wav\nb touch ran |"}, "wav.scp:2: .*commands in wav.scp are never run"),
        ({"wav.scp": "a a.wav\na b.wav"}, "wav.scp:2: 'a' is listed twice"),
        ({"wav.scp": "r a.wav", "segments": "u other 0 1"}, "segments:1: expected"),
        ({"wav.scp": "r a.wav", "segments": "u r 2 1"}, "segments:1: expected 0 <= start < end"),
        ({"cuts.jsonl": "\n[1]"}, "cuts.jsonl:2: expected a JSON object"),
        ({"cuts.jsonl": {"recording": {}}}, "cuts.jsonl:1: a field is missing"),
        (
            {
                "cuts.jsonl": {
                    "start": 0,
                    "supervisions": [SUPERVISION],
                    "recording": {"sources": [{"type": "command", "channels": [1]}]},
                }
            },
            "never commands or URLs",
        ),
        ({"cuts.jsonl": build_transformed_cut("Speed")}, "cuts.jsonl:1: the transform 'Speed' is not applied"),
        ({"a.wav": AUDIO}, "a.wav: the recording has no transcript"),
        ({"a.wav": AUDIO, "a.TextGrid": "junk"}, "not readable as a TextGrid"),
    ],
)
def test_malformed_corpus_error_names_the_location(tmp_path, files, message):
    write_files(tmp_path, files)
    with pytest.raises(ManifestError, match=message):
        read_corpus(tmp_path, need_text=True)


def test_time_range_of_one_channel_is_read(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.1, (16000, 2))
    soundfile.write(tmp_path / "a.wav", samples, 16000, "FLOAT")
    audio = Utterance(tmp_path / "a.wav", start=0.5, end=9, channel=1).read_audio()
    assert audio.offset == 0.5
    assert np.allclose(audio.samples, samples[8000:, 1] - samples[8000:, 1].mean(), atol=1e-6)
    for options, cause in (({"start": 2}, "ends before 2 s"), ({"channel": 2}, "no channel 2")):
        with pytest.raises(AudioError, match=cause):
            Utterance(tmp_path / "a.wav", **options).read_audio()


def test_textgrids_give_transcripts_or_segments(tmp_path):
    write_files(tmp_path, {"a.wav": AUDIO, "b.wav": AUDIO, "a.phn": "0 8000 h#"})
    labels = [Label(0.1, 0.4, "one"), Label(0.5, 0.9, 'two "2"')]
    write_textgrid(tmp_path / "a.TextGrid", {"words": labels, "phones": []}, 1.0)
    write_textgrid(tmp_path / "b.TextGrid", {"ann": labels[:1], "bob": labels[1:]}, 1.0)
    assert read_textgrid(tmp_path / "a.TextGrid") == {"words": labels, "phones": []}
    actual = [(utterance.text, utterance.speaker, utterance.start) for utterance in read_corpus(tmp_path)]
    assert actual == [('one two "2"', None, 0), ("one", "ann", 0.1), ('two "2"', "bob", 0.5)]
    assert read_timit(tmp_path / "a.phn") == [Label(0, 0.5, "h#")]


def test_mfa_tiers_give_speaker_turns(tmp_path):
    write_files(tmp_path, {"a.wav": AUDIO})
    ann, bob = [Label(0, 1, "one"), Label(1.2, 2, "two"), Label(5, 6, "ten")], [Label(1.5, 3, "six")]
    phones = {"ann - phones": [Label(0, 1, "W")], "bob - phones": [Label(1.5, 2, "S")]}
    write_textgrid(tmp_path / "a.TextGrid", {"ann - words": ann, "bob - words": bob} | phones, 6)
    actual = [
        (utterance.speaker, utterance.text, utterance.start, utterance.end) for utterance in read_corpus(tmp_path)
    ]
    assert actual == [("ann", "one two", 0, 2), ("ann", "ten", 5, 6), ("bob", "six", 1.5, 3)]
    assert read_phone_labels(tmp_path / "a.wav", "bob") == phones["bob - phones"]


def test_textgrid_round_trip_with_overlaps_and_encodings(tmp_path):
    labels = [Label(0, 2, "caf\u00e9"), Label(1, 3, "two"), Label(2, 3, "six")]
    write_textgrid(path := tmp_path / "a.TextGrid", {"words": labels}, 3)
    text = path.read_text("utf-8")
    for encoding in ("utf-8", "utf-16", "latin-1"):
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert read_textgrid(path) == {"words": labels[::2], "words (2)": labels[1:2]}


def test_skipped_audio_is_logged(tmp_path, caplog):
    names = ["bare.wav", "call.ulaw", "linked/far.wav", "no suffix", "partly.wav", "saved.bak"]
    write_files(tmp_path / "in", dict.fromkeys(set(names) - {"linked/far.wav"}, AUDIO) | {"README": "Calls of March"})
    write_files(tmp_path, {"elsewhere/far.wav": AUDIO})
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    write_textgrid(tmp_path / "in/bare.TextGrid", {"ann": []}, 1)
    write_textgrid(tmp_path / "in/partly.TextGrid", {"ann": [Label(0, 0.5, "one")]}, 1)
    assert [utterance.path for utterance in read_corpus(tmp_path / "in")] == [tmp_path / "in" / name for name in names]
    assert "TextGrid labels are used: partly.wav" in caplog.text
    write_files(tmp_path / "kaldi", {"a.wav": AUDIO, "b.wav": AUDIO, "wav.scp": "a a.wav"})
    assert len(read_corpus(tmp_path / "kaldi")) == 1
    assert "does not list them: b.wav" in caplog.text


def test_speaker_split_is_disjoint_and_stratified():
    utterances = [
        Utterance(Path(f"{index}.wav"), "", f"s{index % 30}", "a" if index % 30 < 20 else "b") for index in range(90)
    ]
    train, test = split_by_speaker(utterances, 0.2)
    assert not {utterance.speaker for utterance in train} & {utterance.speaker for utterance in test}
    assert (len(train), [sum(utterance.group == group for utterance in test) for group in "ab"]) == (72, [12, 6])
