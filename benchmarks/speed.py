"""Whole processes timed as a user would run them, with warm caches. Linux only.

    python benchmarks/speed.py DATA [peers] [jobs] [commands] [python]

peers     against PocketSphinx on one core, on short clips and on a long file
jobs      one core against two
commands  each command at its usual size and at ten times that
python    the same for each entry point of the library, once it is warm
"""

import contextlib
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from recognition import SETS, get_word_weights
from threadpoolctl import threadpool_limits

import decoder
from corpora import SAMPLE_RATE, Utterance, read_manifest, write_manifest
from decoder.cli.output import print_table
from decoder.output.lattices import ExportedLattice, format_slf
from lexicon import load_language

COMMAND = [Path(sys.executable).with_name("soundscheme")]
CORES = sorted(os.sched_getaffinity(0))
# A child's peak memory starts as its parent's, so a small process in between measures it.
# Only `validate` may fail, which is how it reports what it finds.
TIMER_PROGRAM = """
import os, resource, subprocess, sys, time
os.sched_setaffinity(0, map(int, sys.argv[1].split(",")))
start_time = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=sys.argv[4:5] != ["validate"])
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def time_command(*arguments: object, program: list = COMMAND, cores: int = 1, runs: int = 1) -> tuple[float, int]:
    """Run a command, and return its minimum wall time in seconds over `runs`, and its peak memory in MB."""
    core_list = ",".join(map(str, CORES[:cores]))
    command = [sys.executable, "-c", TIMER_PROGRAM, core_list, *map(str, [*program, *arguments])]
    processes = [subprocess.run(command, capture_output=True, text=True) for _ in range(runs)]
    if processes[0].returncode:
        raise SystemExit(processes[0].stderr)
    return min((float(seconds), int(memory)) for seconds, memory in (process.stdout.split() for process in processes))


class Benchmark:
    """The benchmarks, on the manifests in `data`, with generated inputs in `directory`."""

    def __init__(self, data: Path, directory: Path) -> None:
        self.data, self.directory = data, directory
        self.sets = {name: read_manifest(data / f"dev-{name}.tsv") for name in SETS}
        self.utterances = [utterance for subset in self.sets.values() for utterance in subset]

    def save_manifest(self, utterances: list[Utterance]) -> Path:
        """Write `utterances` to a new manifest, and return its path."""
        path = self.directory / f"list-{len(list(self.directory.glob('list-*')))}.tsv"
        write_manifest(path, utterances)
        return path

    def write_long_file(self, minutes: int, pause: float = 0.0) -> Path:
        """Write a file that repeats dev-native and dev-learners, with `pause` seconds after each utterance."""
        utterances = self.sets["native"] + self.sets["learners"]
        speech = np.concatenate(
            [np.pad(utterance.read_audio().samples, (0, round(pause * SAMPLE_RATE))) for utterance in utterances]
        )
        with soundfile.SoundFile(path := self.directory / f"{minutes}-{pause}.flac", "w", SAMPLE_RATE, 1) as file:
            for start in range(0, minutes * 60 * SAMPLE_RATE, len(speech)):
                file.write(speech[: minutes * 60 * SAMPLE_RATE - start])
        return path

    def write_lattices(self, scale: int) -> Path:
        """Write `scale` copies of the lattices of dev-native, each beside its recording, to a new directory."""
        recognizer, directory = decoder.Recognizer(), Path(tempfile.mkdtemp(dir=self.directory))
        for index, utterance in enumerate(self.sets["native"]):
            text = format_slf(ExportedLattice.from_decoding(recognizer.decode(utterance), recognizer))
            for copy in range(scale):
                (directory / f"{copy}-{index}.slf").write_text(text)
                (directory / f"{copy}-{index}{utterance.path.suffix}").symlink_to(utterance.path.absolute())
        return directory

    def write_learning_manifests(self, scale: int) -> tuple[Path, Path]:
        """Write a manifest for `adapt` and one for `teach`, with sizes proportional to `scale`."""
        sentences, words = (read_manifest(self.data / f"{name}.tsv") for name in ("adapt-learners", "train-arabic"))
        ungrouped = [replace(utterance, group=None) for utterance in sentences[: 45 * scale]]
        return self.save_manifest(ungrouped), self.save_manifest(words[:: 10 // scale])

    def measure_peers(self) -> None:
        """Compare the speed with PocketSphinx's on one core."""
        workloads = {"one short file": self.utterances[:1], "the six sets": self.utterances}
        workloads["a file of 10 minutes"] = [Utterance(self.write_long_file(10), grammar="numbers")]
        time_command("recognize", self.save_manifest(self.utterances[::100]))
        table = []
        for name, utterances in workloads.items():
            grammars = {utterance.grammar for utterance in utterances}
            vocabularies = {grammar: weights for grammar, weights in get_word_weights().items() if grammar in grammars}
            job = {
                "vocabularies": vocabularies,
                "rows": [(str(utterance.path), utterance.grammar) for utterance in utterances],
            }
            (self.directory / "job.json").write_text(json.dumps(job))
            seconds = sum(soundfile.info(utterance.path).duration for utterance in utterances)
            peer_cost = time_command(
                self.directory / "job.json", program=[sys.executable, Path(__file__).with_name("peer_pocketsphinx.py")]
            )
            decoder_cost = time_command("recognize", self.save_manifest(utterances), runs=2)
            speedups = seconds / decoder_cost[0], peer_cost[0] / decoder_cost[0]
            table.append((name, round(seconds), *decoder_cost, *peer_cost, *speedups))
        print_table(["work", "audio s", "s", "MB", "PocketSphinx s", "MB", "x real time", "times as fast"], table)

    def measure_jobs(self) -> None:
        """Compare one core with two."""
        workloads = {
            "the six sets": self.save_manifest(self.utterances),
            "the six sets, ten times": self.save_manifest(self.utterances * 10),
        }
        workloads["a file of three hours"] = self.write_long_file(180, pause=1.0)
        table = []
        for name, path in workloads.items():
            one, two = (time_command("recognize", path, "--jobs", jobs, cores=jobs) for jobs in (1, 2))
            table.append((name, *one, *two, one[0] / two[0]))
        print_table(["work", "one core, s", "MB", "--jobs 2, s", "MB", "gain"], table)

    def measure_commands(self) -> None:
        """Time each command at its typical input size and at ten times that."""
        timit = read_manifest(self.data / "dev-timit.tsv")
        entries = gzip.decompress(load_language("en").dictionary_path.read_bytes()).splitlines(keepends=True)
        native, table = self.sets["native"], [("--help", "", *time_command("--help", runs=3))]

        def build_workloads(scale: int) -> dict[tuple[str, str], list]:
            clips, phones = self.save_manifest(native * scale), self.save_manifest(timit[:20] * scale)
            lexicon, words, ctm = (self.directory / f"{name}-{scale}" for name in ("db", "dict", "ctm"))
            words.write_bytes(b"".join(entries[: 13_000 * scale]))
            ctm.write_text("".join(f"r{n // 50} 1 {n % 50} 1 w{n % 7}\n" for n in range(5000 * scale)))
            (adapt_list, teach_list), lattices = self.write_learning_manifests(scale), self.write_lattices(scale)
            long_path = self.write_long_file(3 * scale)
            train_and_test, out = ["--train", phones, "--test", phones], self.directory / f"out-{scale}"
            return {
                ("recognize, one file", "3 minutes"): ["recognize", long_path],
                ("recognize --grammar spot", "3 minutes"): ["recognize", long_path, "--grammar", "spot"],
                ("evaluate", "52 clips"): ["evaluate", clips],
                ("compare", "52 clips"): ["compare", clips, "--out", self.directory, "--overwrite"],
                ("align", "52 clips"): ["align", clips],
                ("lattice", "1 minute"): ["lattice", self.write_long_file(scale), f"{out}.slf"],
                ("rescore", "52 lattices"): ["rescore", lattices],
                ("rescore --audio", "52 lattices"): ["rescore", lattices, "--audio", lattices],
                ("tune", "52 clips"): ["tune", clips, "--scorer", "base,trap", "--out", f"{out}.model"],
                ("corpus validate", "45 sentences"): ["corpus", "validate", adapt_list],
                ("corpus split", "52 clips"): ["corpus", "split", clips, "--out", out],
                ("corpus bigram", "45 sentences"): ["corpus", "bigram", adapt_list],
                ("corpus summary", "45 sentences"): ["corpus", "summary", adapt_list],
                ("adapt", "45 sentences"): ["adapt", adapt_list, "--lexicon", f"{lexicon}.adapted", "--jobs", 1],
                ("teach", "92 words"): ["teach", teach_list, "--lexicon", f"{lexicon}.taught", "--jobs", 1],
                ("lexicon import", "13,000 entries"): ["lexicon", "import", words, "--lexicon", lexicon],
                ("lexicon export", "13,000 entries"): ["lexicon", "export", "--format", "mfa", "--lexicon", lexicon],
                ("lexicon show", "13,000 entries"): ["lexicon", "show", "--lexicon", lexicon],
                ("lexicon validate", "13,000 entries"): ["lexicon", "validate", "--lexicon", lexicon],
                ("phones recognize", "20 sentences"): ["phones", "recognize", phones],
                ("phones classify", "20 sentences"): ["phones", "classify", *train_and_test],
                ("phones reclassify", "20 sentences"): ["phones", "reclassify", *train_and_test],
                ("phones speakers", "20 sentences"): ["phones", "speakers", phones],
                ("stops evaluate", "20 sentences"): ["stops", "evaluate", *train_and_test],
                ("stops measure", "20 sentences"): ["stops", "measure", phones],
                ("rover", "3 x 5,000 words"): ["rover", ctm, ctm, ctm],
            }

        typical, larger = build_workloads(1), build_workloads(10)
        for key in ("compare", "52 clips"), ("stops measure", "20 sentences"), ("rover", "3 x 5,000 words"):
            time_command(*typical[key])
        table += [(*key, *time_command(*typical[key]), *time_command(*larger[key])) for key in typical]
        print_table(["command", "usual size", "s", "MB", "ten times that, s", "MB"], table, text_columns=2)

    def measure_python(self) -> None:
        """Time each entry point of the library, after warm-up, at the same two sizes."""
        recognizer, native = decoder.Recognizer(), self.sets["native"]

        def run_stream(path: Path) -> None:
            stream, pcm = recognizer.stream(SAMPLE_RATE), soundfile.read(path, dtype="int16")[0].tobytes()
            for start in range(0, len(pcm), chunk := SAMPLE_RATE // 5):
                stream.feed(pcm[start : start + chunk])
            stream.finish()

        def run_confirmations(lexicon: Path, scale: int) -> None:
            learner = decoder.Learner(lexicon)
            for index, utterance in enumerate(self.sets["crowd"][: 16 * scale]):
                with contextlib.suppress(decoder.DecoderError):  # The audio does not match its transcript.
                    learner.confirm(utterance.path, utterance.text, speaker=f"caller {index}")

        def build_workloads(scale: int) -> dict[tuple[str, str], Callable[[], object]]:
            clips, long_path = self.save_manifest(utterances := native * scale), self.write_long_file(scale, pause=1.0)
            (adapt_list, teach_list), lattices = self.write_learning_manifests(scale), self.write_lattices(scale)
            directory = Path(tempfile.mkdtemp(dir=self.directory))
            return {
                ("Recognizer.recognize", "1 minute"): lambda: recognizer.recognize(long_path),
                ("Recognizer.recognize_all", "52 clips"): lambda: list(recognizer.recognize_all(utterances)),
                ("Recognizer.stream", "1 minute"): lambda: run_stream(long_path),
                ("Aligner.align_all", "52 clips"): lambda: list(decoder.Aligner().align_all(utterances)),
                ("evaluate", "52 clips"): lambda: decoder.evaluate(clips, recognizer),
                ("compare", "52 clips"): lambda: decoder.compare([clips]),
                ("rescore", "52 lattices"): lambda: decoder.rescore(lattices, recognizer),
                ("adapt", "45 sentences"): lambda: decoder.adapt(adapt_list, directory / "adapted.db"),
                ("teach", "92 words"): lambda: decoder.teach(teach_list, directory / "taught.db"),
                ("Learner.confirm", "16 calls"): lambda: run_confirmations(directory / "confirmed.db", scale),
            }

        def time_call(workload: Callable[[], object]) -> float:
            start_time = time.perf_counter()
            workload()
            return time.perf_counter() - start_time

        warm_up, typical, larger = build_workloads(1), build_workloads(1), build_workloads(10)
        with threadpool_limits(1):
            table = [
                (*key, *[time_call(workloads[key]) for workloads in (warm_up, typical, larger)][1:]) for key in typical
            ]
        print_table(["entry point", "usual size", "s", "ten times that, s"], table, text_columns=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(sys.argv[1]), Path(scratch))
        for part in sys.argv[2:] or ("peers", "jobs", "commands", "python"):
            getattr(benchmark, f"measure_{part}")()
