"""Streaming benchmarks: DTMF detection, endpointing, grammar switching, and concurrent callers.

    python benchmarks/live.py DATA [keys] [ends] [sounds] [question] [callers]

keys      40 ms key presses through G.711, and false detections in the dev sets, which have no keys
ends      the scored sets streamed with the correct length constraint, compared with the same audio as a file
sounds    noises streamed, and the hold music in $MUSIC: Debian's asterisk-moh-opsound-wav
question  the latency of switching the grammar on an open WebSocket
callers   callers on the WebSocket, whose audio arrives in real time
"""

import asyncio
import io
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, product
from pathlib import Path

import numpy as np
import psutil
import soundfile
import soxr
from recognition import SETS
from websockets.asyncio.client import connect
from websockets.sync.client import connect as connect_sync

from corpora import SAMPLE_RATE, Audio, read_audio, read_manifest
from decoder import Recognizer
from decoder.cli.output import print_table
from decoder.features.dtmf import DTMF_KEYS, FREQUENCIES, detect_dtmf
from decoder.recognition.result import Result
from decoder.recognition.streaming import warm_up
from lexicon import load_language

RATE = 8000
CHUNK_DURATION = 0.1  # Seconds.
FULL_SCALE_DBM0 = 3.14


def measure_dtmf(data: Path) -> None:
    """Print the accuracy, the false detections and the CPU cost of the DTMF detector."""
    rng, times = np.random.default_rng(0), np.arange(round(0.04 * RATE)) / RATE
    counts: Counter[str] = Counter()
    for codec, level, twist, _ in product(("ULAW", "ALAW"), (-8, -15, -22, -28), (-8, -4, 0, 4), range(10)):
        pressed, parts = rng.integers(len(DTMF_KEYS), size=32), []
        amplitudes = 10 ** ((np.array([level, level + twist]) - FULL_SCALE_DBM0) / 20)
        for key in pressed:
            hertz = FREQUENCIES[[key // 4, 4 + key % 4]] * rng.uniform(0.985, 1.015, 2)
            parts += [np.zeros(len(times) + rng.integers(80))]
            parts += [amplitudes @ np.sin(2 * np.pi * (np.outer(hertz, times) + rng.random((2, 1))))]
        signal = np.concatenate([*parts, np.zeros(len(times))])
        signal += rng.normal(0, amplitudes[0] / 2**0.5 * 10 ** (-15 / 20), len(signal))
        file = io.BytesIO()
        soundfile.write(file, signal, RATE, codec, format="WAV")
        detected = [event.key for event in detect_dtmf(read_audio(file.getvalue()))]
        counts.update(presses=len(pressed), right=len(pressed) * (detected == [DTMF_KEYS[key] for key in pressed]))
    seconds = cpu_time = 0.0
    for utterance in chain.from_iterable(map(read_manifest, sorted(data.glob("dev-*.tsv")))):
        audio, start_time = utterance.read_audio(), time.process_time()
        counts["false"] += len(detect_dtmf(audio))
        seconds, cpu_time = seconds + audio.duration, cpu_time + time.process_time() - start_time
    header = ["presses", "in strings read whole", "dev sets, minutes", "presses found there", "microseconds a second"]
    print_table(header, [(counts["presses"], counts["right"], seconds / 60, counts["false"], 1e6 * cpu_time / seconds)])


def measure_endpointing(data: Path) -> None:
    """Print the accuracy of streams beside that of files, and their latency and CPU cost."""
    recognizer, english, table = Recognizer(), load_language("en"), []
    warm_up(recognizer)
    for name in SETS:
        counts: Counter[str] = Counter()
        starts, finals, seconds, cpu_time = [], [], 0.0, 0.0
        for utterance in read_manifest(data / f"dev-{name}.tsv"):
            expected = english.extract_digits(utterance.text)
            samples = _pad_with_silence(utterance.read_audio().samples)
            constrained = recognizer.with_options(grammar=utterance.grammar, length=len(expected))
            start_time = time.process_time()
            result, start, final = _stream_until_result(constrained, samples)
            seconds, cpu_time = seconds + final, cpu_time + time.process_time() - start_time
            for mode, output in (("file", constrained.recognize(Audio(samples))), ("live", result)):
                error_kind = "wrong" if output.accepted else "refused"
                counts[f"{mode} {'right' if output.answer == expected else error_kind}"] += 1
            if result.accepted:
                starts.append(start - result.words[0].start)
                finals.append(final - result.words[-1].end)
            if len(expected) > 1:
                counts["numbers"] += 1
                short = constrained.with_options(length=len(expected) - 1)
                counts["file short"] += short.recognize(Audio(samples)).accepted
                counts["live short"] += _stream_until_result(short, samples)[0].accepted
        outcomes = [counts[f"{mode} {kind}"] for mode in ("file", "live") for kind in ("right", "wrong", "refused")]
        truncated = f"{counts['file short']}, {counts['live short']} of {counts['numbers']}"
        medians = float(np.median(starts)), float(np.median(finals))
        table.append((name, *outcomes, truncated, *medians, 1000 * cpu_time / seconds))
    header = ["set", "file: right", "wrong", "refused", "live: right", "wrong", "refused", "one short: file, live"]
    print_table([*header, "start told, s", "result, s", "CPU ms a second"], table)


def _pad_with_silence(samples: np.ndarray) -> np.ndarray:
    """Add 1 s of leading and 3 s of trailing silence, and white noise 60 dB below the peak."""
    padded = np.pad(samples, (SAMPLE_RATE, 3 * SAMPLE_RATE))
    return padded + np.abs(samples).max() / 1000 * np.random.default_rng(0).standard_normal(len(padded), np.float32)


def _stream_until_result(recognizer: Recognizer, samples: np.ndarray) -> tuple[Result, float, float]:
    """Return the stream's first result, the time at which `speaking` became true, and the time of the result."""
    stream, size, start = recognizer.stream(SAMPLE_RATE), round(CHUNK_DURATION * SAMPLE_RATE), np.inf
    for offset in range(size, len(samples), size):
        if results := stream.feed(samples[offset - size : offset]):
            break
        start = min(start, offset / SAMPLE_RATE if stream.speaking else np.inf)
        stream.partial  # noqa: B018  The server reads it at every chunk.
    return (results or stream.finish() or [Result("")])[0], start, offset / SAMPLE_RATE


def measure_false_onsets(data: Path) -> None:
    """Print the false onsets on noise and music, without the music's first 70 s, on which the thresholds were tuned."""
    recordings = {"dev-noise": [utterance.read_audio() for utterance in read_manifest(data / "dev-noise.tsv")]}
    files = sorted(Path(os.environ.get("MUSIC", "/usr/share/asterisk/moh")).glob("*.wav"))
    recordings["hold music"] = [read_audio(file, start=70) for file in files]
    recognizer, table, size = Recognizer(), [], round(CHUNK_DURATION * SAMPLE_RATE)
    for name, audios in recordings.items():
        results, starts = [], 0
        for audio in audios:
            stream = recognizer.stream(SAMPLE_RATE)
            for offset in range(0, len(audio.samples), size):
                was_speaking = stream.speaking
                results += stream.feed(audio.samples[offset : offset + size])
                starts += stream.speaking and not was_speaking
            results += stream.finish()
        minutes = sum(audio.duration for audio in audios) / 60
        table.append((name, minutes, starts, len(results), sum(result.accepted for result in results)))
    print_table(["sound", "minutes", "starts told", "results", "accepted"], table)


@contextmanager
def _run_server() -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "decoder", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1].replace("http", "ws"), psutil.Process(server.pid)
        finally:
            server.terminate()


def measure_grammar_switching(_: Path) -> None:
    """Print the latency from sending `config` to the reply to the next 20 ms of audio."""
    configs = [{"grammar": name} for name in ("yesno", "amount", "date", "time", "expiry", "phone", "code")]
    configs += [{"length": 16, "luhn": True}, {"grammar": "amount", "range": "1-500"}, {"values": [*range(1000, 2000)]}]
    delays = []
    with _run_server() as (address, _), connect_sync(address, proxy=None) as socket:
        for config in [{}, *configs * 20]:
            start_time = time.perf_counter()
            socket.send(json.dumps({"config": config}))
            socket.send(bytes(320))
            assert "partial" in socket.recv()
            delays.append(1000 * (time.perf_counter() - start_time))
    first, later = delays[1 : 1 + len(configs)], delays[1 + len(configs) :]
    summary = len(delays) - 1, *(float(delay) for delay in (max(first), *np.percentile(later, [50, 99])))
    print_table(["changes", "first use: most, ms", "later: median", "99%"], [summary])


def measure_concurrency(data: Path, counts: tuple[int, ...] = (50,), seconds: int = 40) -> None:
    """Print the latency under load. Each client sends numbers 1.5 s apart, at 8 kHz, and shares the server's cores."""
    utterances = read_manifest(data / "dev-native.tsv")
    speech = np.concatenate([np.pad(utterance.read_audio().samples, (0, 24_000)) for utterance in utterances])
    speech = (soxr.resample(speech, SAMPLE_RATE, RATE).clip(-1, 1) * 32767).astype("<i2")

    async def run_call(address: str, index: int, delays: list[float], finals: list[float]) -> None:
        await asyncio.sleep(index * 0.618 % 1)
        samples = np.roll(speech, -31_337 * index)[: seconds * RATE]
        async with connect(address, proxy=None) as socket:
            start_time = time.perf_counter()
            for number, part in enumerate(np.split(samples, round(seconds / CHUNK_DURATION)), start=1):
                await asyncio.sleep(start_time + number * CHUNK_DURATION - time.perf_counter())
                await socket.send(part.tobytes())
                reply = await socket.recv()
                delay = time.perf_counter() - start_time - number * CHUNK_DURATION
                (delays if "partial" in reply else finals).append(delay)

    async def run_calls(address: str, server: psutil.Process, count: int) -> tuple:
        delays, finals, start_cpu_time = [], [], sum(server.cpu_times()[:2])
        await asyncio.gather(*(run_call(address, index, delays, finals) for index in range(count)))
        latencies = (round(1000 * delay) for delay in (*np.percentile(finals, [50, 99, 100]), max(delays)))
        return count, len(finals), *latencies, (sum(server.cpu_times()[:2]) - start_cpu_time) / seconds

    with _run_server() as server:
        table = [asyncio.run(run_calls(*server, count)) for count in counts]
    print_table(["callers", "utterances", "result after, median ms", "99%", "most", "most behind", "cores used"], table)


if __name__ == "__main__":
    benchmarks = {
        "keys": measure_dtmf,
        "ends": measure_endpointing,
        "sounds": measure_false_onsets,
        "question": measure_grammar_switching,
        "callers": measure_concurrency,
    }
    for name in sys.argv[2:] or benchmarks:
        benchmarks[name](Path(sys.argv[1]))
