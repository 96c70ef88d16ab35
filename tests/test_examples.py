"""The bill-payment example, called by a fake AudioSocket client, and by Asterisk if it is installed."""

import shutil
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import soxr

from corpora import SAMPLE_RATE
from tests.asterisk import needs_asterisk, run_asterisk_call
from tests.recordings import build_call, encode_pcm, synthesize_dtmf

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPECTED_OUTPUT = "account 5816, born 1984-03-03, pays 18.40\n"
pytestmark = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng for the prompts")


@pytest.fixture(scope="module")
def example_server():
    """The example's process and its port."""
    with subprocess.Popen(
        [sys.executable, EXAMPLES / "bill_payment.py", "0"], stdout=subprocess.PIPE, text=True
    ) as process:
        kill_timer = threading.Timer(120, process.kill)
        kill_timer.start()
        yield process, int(process.stdout.readline().split()[-1])
        kill_timer.cancel()
        process.kill()


def build_telephone_audio(*parts):
    return encode_pcm(soxr.resample(build_call(*parts), SAMPLE_RATE, 8000))


def measure_prompt_seconds(port, *steps):
    """Send audio and DTMF strings over AudioSocket, and return the seconds of audio received until the hangup."""
    messages = [(1, bytes(16))]
    for step in steps:
        kind, size, content = (3, 1, step.encode()) if isinstance(step, str) else (16, 320, step)
        messages += [(kind, content[offset : offset + size]) for offset in range(0, len(content), size)]
    with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rb") as replies:
        payload = b"".join(struct.pack(">BH", kind, len(content)) + content for kind, content in messages)
        threading.Thread(target=connection.sendall, args=[payload], daemon=True).start()
        size = 0
        while (header := struct.unpack(">BH", replies.read(3)))[0]:
            size += len(replies.read(header[1]))
    return size / 16000


def test_complete_dialogue_with_retries(example_server):
    process, port = example_server
    steps = [
        build_telephone_audio(9, "greeting", 3.5, "page/pin", 1.5),  # Silence and out-of-grammar speech first.
        "9999#",  # Above the valid range.
        "20#19700101",
        build_telephone_audio(synthesize_dtmf("2"), 0.5),  # Not confirmed.
        build_telephone_audio("page/amount", 1.5, "page/date", 1.5, "page/yesno", 4),
    ]
    assert 5 < measure_prompt_seconds(port, *steps) < 14  # It would be 30 without barge-in.
    assert process.stdout.readline() == EXPECTED_OUTPUT


def test_a_silent_caller_is_asked_three_times(example_server):
    assert 9 < measure_prompt_seconds(example_server[1], build_telephone_audio(33)) < 16


@pytest.mark.slow
@needs_asterisk
def test_through_a_real_asterisk(example_server):
    process, port = example_server
    dialplan = (EXAMPLES / "extensions.conf").read_text().replace("9092", str(port))
    steps = [
        build_telephone_audio(1),
        "SendDTMF(5816)",
        build_telephone_audio(0.5, "page/amount", 1.5, "page/date", 1.5, "page/yesno", 4),
    ]
    with run_asterisk_call("bill-payment", dialplan, steps, "func_uuid res_audiosocket app_audiosocket"):
        assert process.stdout.readline() == EXPECTED_OUTPUT
