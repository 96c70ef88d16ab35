"""The docs' examples run as written, their links resolve, and their generated pages are current."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import typer

from corpora import SAMPLE_RATE, read_manifest, write_manifest
from decoder.cli.commands import app
from decoder.recognition.demo import DEMO_MANIFEST
from lexicon import load_language
from lexicon.database import schema
from tests import toy
from tests.recordings import build_call, encode_pcm

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
CODE_BLOCK = re.compile(r"```(sh|python)\n(.*?)```(?:\n\n```output\n(.*?)```)?", re.DOTALL)
"""An example's language, its code and, if an `output` block follows, its expected standard output."""
SELF_CONTAINED_PAGES = ("README.md", "tutorial.md")
"""The pages whose examples may use only `SHIPPED_DIRECTORIES`. The others get the files of `example_directory`."""
SHIPPED_DIRECTORIES = ("decoder/clips", "decoder/server/page/examples", "examples")
SETUP_COMMAND = re.compile(r"^(pip|make|python3\S* -m venv) .*$", re.MULTILINE)
"""`.ci/run` and `.ci/installed` run these."""


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs")
    shutil.copytree(DEMO_MANIFEST.parent, directory / "calls", ignore=shutil.ignore_patterns("*.tsv"))
    utterances = [
        replace(utterance, path=directory / "calls" / utterance.path.name) for utterance in read_manifest(DEMO_MANIFEST)
    ]
    write_manifest(
        directory / "calls.tsv", [replace(utterance, speaker=name) for name in "abcde" for utterance in utterances]
    )
    for name in ("lessons", "new-speakers"):
        write_manifest(directory / f"{name}.tsv", [replace(utterance, speaker="ann") for utterance in utterances])
    for name in ("call", "pin"):
        soundfile.write(directory / f"{name}.wav", build_call("pin", noise_level=0), SAMPLE_RATE)
    soundfile.write(directory / "stereo.wav", np.column_stack([build_call("amount")] * 2), SAMPLE_RATE)
    (directory / "pin.raw").write_bytes(encode_pcm(soxr.resample(build_call("pin", 1), SAMPLE_RATE, 8000)))
    ukrainian = load_language("uk").numerals
    variants = [ukrainian.get_variants(word)[0] for word in ("один", "два", "три")]
    toy.write_corpus(
        directory / "digits.tsv", [([variant.word], [variant.pronunciation], "ann", 1) for variant in variants * 4]
    )
    pronunciations = {"один": "OW D IH N", "два": "D V AA", "три": "T R IY"}
    toy.write_corpus(
        directory / "words.tsv",
        [([word], [pronunciations[word]], name, 1) for word in pronunciations for name in "abc"],
        grammar=None,
    )
    return directory


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("curl"), reason="needs bash and curl")
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if CODE_BLOCK.search(text)])
def test_examples_run(page, request, tmp_path):
    directory = tmp_path / "work"
    if page in SELF_CONTAINED_PAGES:
        for name in SHIPPED_DIRECTORIES:
            shutil.copytree(ROOT / name, directory / name)
    else:
        shutil.copytree(request.getfixturevalue("example_directory"), directory)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }
    for language, code, expected_output in CODE_BLOCK.findall(PAGES[page]):
        command = (
            ["bash", "-eo", "pipefail", "-c", SETUP_COMMAND.sub("", code)]
            if language == "sh"
            else [sys.executable, "-c", code]
        )
        with (tmp_path / "stdout").open("w") as stdout, (tmp_path / "stderr").open("w") as stderr:
            process = subprocess.Popen(
                command, cwd=directory, env=environment, stdout=stdout, stderr=stderr, start_new_session=True
            )
            try:
                status = process.wait(300)
            finally:
                with contextlib.suppress(ProcessLookupError):  # Background processes that the example started.
                    os.killpg(process.pid, signal.SIGKILL)
        output = (tmp_path / "stdout").read_text()
        assert status == 0, code + output + (tmp_path / "stderr").read_text()
        if expected_output:
            assert output.split() == expected_output.split(), code


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_text_exist_and_links_resolve(page):
    for line in re.findall(r"`soundscheme\s([^`]+)`", CODE_BLOCK.sub("", PAGES[page])):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        option_names = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= option_names, line
    page_directory = ROOT if page == "README.md" else ROOT / "docs"
    for target, anchor in re.findall(r'(?:\]\(|<img src=")(?!http)([^)#"]*)#?([^)"]*)', PAGES[page]):
        path = page_directory / (target or page)
        assert path.exists(), target
        assert not anchor or anchor in list_anchors(path), f"{target}#{anchor}"


def list_anchors(path):
    """Return the anchors that GitHub gives the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs" / "generate_reference.py", tmp_path], check=True)
    for name in ("api.md", "commands.md"):
        assert (tmp_path / name).read_text(encoding="utf-8") == PAGES[name], "run python docs/generate_reference.py"


def test_documented_schema_equals_the_database_schema():
    section = PAGES["lexicon.md"].partition("\n## Schema\n")[2].partition("\n## ")[0]
    documented = {
        name: set(cell.split(", ")) for name, cell in re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.MULTILINE)
    }
    expected = {
        name: {f"**`{column.name}`**" if column.primary_key else f"`{column.name}`" for column in table.columns}
        for name, table in schema.metadata.tables.items()
    }
    assert documented == expected | {schema.VERSION_TABLE: {"**`version_num`**"}}
    assert f"`{schema.REVISION}`" in section
