"""The recipes, run on local substitutes for the downloads."""

import importlib
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from corpora import Utterance, read_corpus, write_manifest
from decoder import Model, Recognizer, evaluate
from tests import toy

RECIPES = Path(__file__).parents[1] / "recipes"
LOCAL_SETS = {
    "an4": ["train-an4"],
    "librispeech-dev-clean": ["train-read"],
    "librispeech-test-clean": ["dev-sentences"],
    "esc10": ["dev-noise"],
    "speechocean762": ["dev-learners", "adapt-learners", "train-learners"],
    "fsdd": ["dev-accented"],
    "speech-commands": ["train-words", "dev-crowd", "dev-other-words"],
    "harper-valley": ["train-bank"],
    "audiomnist": ["train-counting"],
    "coswara": ["train-counting"],
}
CLI_SCRIPT = """#!/usr/bin/env python
from decoder import cli
from decoder.training import pipeline
pipeline._MAX_TRIALS = 60
cli.main()
"""
"""The `soundscheme` command with few tuning trials, whose default count would dominate a toy run."""


@pytest.fixture
def fetch_corpora(monkeypatch):
    monkeypatch.syspath_prepend(RECIPES)
    return importlib.import_module("fetch_corpora")


@pytest.fixture
def fetch_from_files(fetch_corpora, monkeypatch, tmp_path):
    """Return a function that fetches a corpus from a local Git repository of {path: bytes}."""

    def fetch(name, files):
        repository, subdirectory = tmp_path / "repository", fetch_corpora.REPOSITORIES[name][1]
        for relative_path, content in files.items():
            (path := repository / subdirectory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm corpus"):
            subprocess.run(["git", "-C", repository, *command.split()], check=True)
        monkeypatch.setitem(fetch_corpora.REPOSITORIES, name, (repository.as_uri(), subdirectory))
        return fetch_corpora.fetch_corpus(name, tmp_path / "data")

    return fetch


def encode_wav(samples):
    soundfile.write(file := io.BytesIO(), samples, 16000, format="WAV")
    return file.getvalue()


def test_no_speaker_is_in_both_a_training_set_and_a_test_set(fetch_corpora, speech_directory, tmp_path):
    sets = fetch_corpora.build_sets(
        lambda name: [
            utterance
            for set_name in LOCAL_SETS[name]
            for utterance in read_corpus(speech_directory / f"{set_name}.tsv")
        ],
        tmp_path,
    )
    assert all(sets.values())

    def collect_values(prefix, column):
        return {
            getattr(utterance, column)
            for name, utterances in sets.items()
            if name.startswith(prefix)
            for utterance in utterances
        }

    assert not collect_values("train", "speaker") & collect_values(("dev", "adapt"), "speaker")
    assert not collect_values("adapt", "path") & collect_values("dev", "path")


def test_harper_valley_segments_are_merged_into_turns(fetch_from_files):
    spans = [("agent", 100, "hello"), ("caller", 2000, "hi"), ("caller", 2800, "it's me"), ("caller", 9000, "[noise]")]
    segments = [
        {"speaker_role": role, "offset_ms": offset, "start_ms": 0, "duration_ms": 500, "human_transcript": text}
        for role, offset, text in spans
    ]
    metadata = {"agent": {"speaker_id": 40}, "caller": {"speaker_id": 60}}
    files = {"transcript/a1.json": json.dumps(segments).encode(), "metadata/a1.json": json.dumps(metadata).encode()}
    files |= {f"audio/{role}/a1.wav": encode_wav(np.ones(16000 * 3 + 4800) / 2) for role in metadata}
    utterances = fetch_from_files("harper-valley", files)
    assert [
        (utterance.path.parent.name, utterance.speaker, utterance.text, utterance.start, utterance.end)
        for utterance in utterances
    ] == [("agent", "hv40", "hello", 0, 0.8), ("caller", "hv60", "hi it's me", 1.8, 3.5)]
    assert len(utterances[1].read_audio().samples) == 1.5 * 16000


def test_audiomnist_file_names_give_text_and_speaker(fetch_from_files):
    utterances = fetch_from_files(
        "audiomnist", {"01/7_01_0.wav": encode_wav(np.zeros(160)), "audioMNIST_meta.txt": b"{}"}
    )
    assert [(utterance.text, utterance.speaker) for utterance in utterances] == [("7", "01")]


def test_coswara_keeps_only_recordings_of_the_counting_script(fetch_from_files, speech_directory):
    counting = encode_wav(read_corpus(speech_directory / "train-counting.tsv")[1].read_audio().samples)
    members = {
        "ann/counting-normal.wav": counting,
        "ann/cough-heavy.wav": counting,
        "bob/counting-normal.wav": encode_wav(
            read_corpus(speech_directory / "train-digits.tsv")[0].read_audio().samples
        ),
        "bob/counting-fast.wav": b"",
    }
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(f"20200417/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    content = file.getvalue()
    utterances = fetch_from_files("coswara", {"20200417.tar.gz.aa": content[:999], "20200417.tar.gz.ab": content[999:]})
    assert [(utterance.speaker, utterance.path.name, utterance.text.split()[-1]) for utterance in utterances] == [
        ("co-ann", "counting-normal.wav", "twenty")
    ]


@pytest.mark.slow
def test_english_recipe_runs_end_to_end_on_toy_speech(tmp_path):
    pytest.importorskip("torch", reason="needs the extra `train`")
    data, output_directory = tmp_path / "data", tmp_path / "model"
    synthetic = tmp_path / "model.work" / "synthetic"
    for directory in (data / "rooms", synthetic):
        directory.mkdir(parents=True)
    manifests = [data / f"train-{name}.tsv" for name in "an4 read learners words bank digits counting".split()]  # noqa: SIM905
    for seed, manifest in enumerate([*manifests, synthetic / "train-synthetic.tsv"]):
        toy.write_corpus(manifest, toy.generate_digit_strings(5, f"s{seed}", seed=seed), seed)
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    soundfile.write(data / "noise.wav", noise, 16000)
    write_manifest(data / "train-noise.tsv", [Utterance(data / "noise.wav", "")])
    soundfile.write(data / "rooms" / "room.wav", np.append(0.9, 0.1 * noise[:800]), 16000)

    scorers = {"STAGE1_SCORERS": "gmm", "STAGE2_SCORERS": "gmm", "STAGE3_SCORERS": "new-small=0.02"}
    (tmp_path / "soundscheme").write_text(CLI_SCRIPT)
    (tmp_path / "soundscheme").chmod(0o755)
    search_path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | scorers | {"PATH": search_path}
    subprocess.run([RECIPES / "english.sh", data, output_directory], env=environment, check=True)

    model = Model.load(output_directory)
    assert set(model.scorer_kinds) == {"gmm", "small"}
    assert model.scorer("gmm").front_end_name == "long-mfcc"
    assert "| train-counting | 5 | 1 |" in (output_directory / "CARD.md").read_text()
    test_manifest = toy.write_corpus(tmp_path / "test.tsv", toy.generate_digit_strings(5, "new", seed=99), 99)
    assert evaluate(test_manifest, Recognizer(model=model, scorer="gmm", reject=False)).digit_error < 15
