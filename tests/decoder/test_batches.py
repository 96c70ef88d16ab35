"""Processes, a real local Dask cluster, and batches that resume."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from corpora import read_corpus
from decoder import Model, Recognizer
from decoder.recognition.demo import DEMO_MANIFEST
from decoder.runtime.parallel import create_executor


@pytest.fixture
def manifest(pin_path, tmp_path, monkeypatch):
    """A manifest with relative paths, which workers in another working directory must still resolve."""
    shutil.copytree(pin_path.parent, tmp_path / "calls")
    (tmp_path / "pins.txt").write_text("0742\n1111\n")
    rows = [
        f"calls/{name}.opus\t{grammar}"
        for name, grammar in (("pin", "pins.txt"), ("amount", ""), ("missing", ""), ("phone", "digits"))
    ]
    (tmp_path / "m.tsv").write_text("\n".join(["path\tgrammar", *rows * 12]))
    monkeypatch.chdir(tmp_path)
    return "m.tsv"


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as local_cluster:
        yield local_cluster


def test_process_pool_matches_serial_results(run_cli, manifest):
    assert run_cli("recognize", manifest, "--format", "jsonl", "--jobs", 2) == run_cli(
        "recognize", manifest, "--format", "jsonl"
    )


def test_cluster_matches_serial_results_when_a_worker_is_killed(cluster, manifest):
    recognizer, utterances = Recognizer(), read_corpus(manifest)
    with create_executor(1, cluster.scheduler_address) as (jobs, executor):
        pending = recognizer.recognize_all(utterances, jobs=jobs, executor=executor)
        results = [next(pending) for _ in range(10)]
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        results += pending
    assert results == list(recognizer.recognize_all(utterances))


def test_compare_and_adapt_on_a_cluster(cluster, run_cli, tmp_path):
    outcomes = []
    for name, scheduler_options in (("local", []), ("cluster", ["--scheduler", cluster.scheduler_address])):
        lexicon = tmp_path / f"{name}.db"
        adapt_output = run_cli("adapt", DEMO_MANIFEST, "--lexicon", lexicon, *scheduler_options)
        assert (
            run_cli("compare", DEMO_MANIFEST, "--out", tmp_path / name, "--lexicon", lexicon, *scheduler_options)[0]
            == adapt_output[0]
            == 0
        )
        records = json.loads((tmp_path / name / "results.json").read_text())
        recognized = run_cli("recognize", DEMO_MANIFEST, "--lexicon", lexicon, "--format", "jsonl", *scheduler_options)
        comparable_records = [record | {"search_ms_per_second": 0, "lexicon": ""} for record in records]
        outcomes.append((adapt_output, comparable_records, recognized, Model.load().read_lexicon(lexicon).to_json()))
    assert outcomes[0] == outcomes[1]


def test_journal_reprocesses_only_new_or_changed_inputs(manifest, monkeypatch):
    files, recognized, recognize = ["calls/pin.opus", "calls/amount.opus", "calls/phone.opus"], [], Recognizer.recognize
    monkeypatch.setattr(
        Recognizer, "recognize", lambda self, source, **jobs: recognized.append(source) or recognize(self, source)
    )
    initial = list(Recognizer().recognize_all(files, journal="j"))
    Path("j").write_bytes(Path("j").read_bytes()[:-20])
    shutil.copy(files[0], files[1])
    resumed = list(Recognizer().recognize_all(files, journal="j"))
    assert (recognized[3:], resumed[::2], resumed[1].digits) == (files[1:], initial[::2], "0742")
    assert list(Recognizer().recognize_all(files, journal="j")) == resumed
    list(Recognizer(grammar="digits").recognize_all(files, journal="j"))
    assert recognized[5:] == files
