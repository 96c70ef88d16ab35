"""`listen`, with a fake sounddevice that plays a recording."""

import json
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import soxr

from corpora import SAMPLE_RATE
from tests.recordings import build_call, encode_pcm

HEADSET = {"name": "Headset", "index": 3, "max_input_channels": 1, "default_samplerate": 44100.0}


@pytest.fixture
def _headset(monkeypatch):
    def query_devices(device=None, kind=None):
        if device not in (None, 3, "Head"):
            raise ValueError(device)
        return HEADSET if kind else [HEADSET]

    @contextmanager
    def open_stream(rate, block_size, device, channels, kind, callback):
        content = encode_pcm(soxr.resample(build_call(1.5, "page/amount", 2), SAMPLE_RATE, rate))
        for offset in range(0, len(content), 2 * block_size):
            callback(content[offset : offset + 2 * block_size], block_size, None, None)
        yield

    library = SimpleNamespace(query_devices=query_devices, RawInputStream=open_stream, PortAudioError=RuntimeError)
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    monkeypatch.setattr("decoder.recognition.streaming.microphone._READ_TIMEOUT", 0.01)


@pytest.mark.usefixtures("_headset")
def test_listen_prints_each_result(run_cli):
    status, stdout, stderr = run_cli("listen", "--grammar", "amount", "--once", "--device", "Head")
    assert (status, stdout.split("\t")[:2], "Headset" in stderr) == (0, ["microphone", "18.40"], True)
    status, stdout, stderr = run_cli("listen", "--grammar", "amount", "--timeout", "1.3", "--format", "jsonl")
    assert [json.loads(line)["status"] for line in stdout.splitlines()][:2] == ["no-input", "match"]
    assert (status, "stopped sending" in stderr) == (1, True)


@pytest.mark.usefixtures("_headset")
def test_unknown_device_error_lists_the_microphones(run_cli):
    status, _, stderr = run_cli("listen", "--device", "Webcam")
    assert (status, "choose from 3 Headset" in stderr) == (1, True)
