"""A real Asterisk that places one call to itself. It loads no module that listens on the network."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

needs_asterisk = pytest.mark.skipif(not shutil.which("asterisk"), reason="needs Asterisk 22 on the PATH")
MODULES = "res_timing_timerfd pbx_config pbx_spool format_sln app_playback app_senddtmf bridge_simple"


@contextmanager
def run_asterisk_call(context, dialplan, steps, modules):
    """Call `context` and yield the process. Each of `steps` is a dialplan application, or 8 kHz 16-bit PCM to play."""
    with tempfile.TemporaryDirectory() as name:  # A short path, for Asterisk's control socket.
        directory = Path(name)
        (directory / "outgoing").mkdir()
        lines = ["[caller]", "exten => s,1,NoOp()"]
        for index, step in enumerate(steps):
            if isinstance(step, bytes):
                (directory / f"{index}.sln").write_bytes(step)
            lines.append(f" same => n,{f'Playback({directory}/{index})' if isinstance(step, bytes) else step}")
        kinds = ("etc", "varlib", "db", "key", "spool", "run", "log", "cache")
        directory_settings = [f"ast{kind}dir = {directory}" for kind in kinds]
        load_lines = [f"load = {module}.so" for module in f"{MODULES} {modules}".split()]
        files = {
            "asterisk.conf": ["[directories]", *directory_settings],
            "modules.conf": ["[modules]", "autoload = no", *load_lines],
            "logger.conf": ["[logfiles]", "console = error,warning,notice"],
            "extensions.conf": [dialplan, *lines],
            "outgoing/call": [f"Channel: Local/s@{context}/n", "Context: caller", "Extension: s", "Priority: 1"],
        }
        for file, content in files.items():
            (directory / file).write_text("\n".join(content) + "\n")
        with subprocess.Popen(["asterisk", "-f", "-n", "-C", directory / "asterisk.conf"]) as process:
            try:
                yield process
            finally:
                process.kill()
