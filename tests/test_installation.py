"""The package never accesses the network, and runs from a read-only installation."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from decoder.recognition.demo import DEMO_MANIFEST
from decoder.runtime.cache import get_cache_directory

ROOT = Path(__file__).parents[1]


def run_python(program, *, wrapper=(), cwd=ROOT, **environment):
    """Run `program` in a minimal environment: ONNX Runtime disables its telemetry under the variables that CI sets."""
    command = [*wrapper, sys.executable, "-c", program]
    inherited = {name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "SYSTEMROOT"))}
    environment = {"PYTHONPATH": str(ROOT)} | inherited | environment
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def build_unshare_command(*options):
    command = [shutil.which("unshare"), *options]
    if not command[0] or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, and Linux's user namespaces")
    return command


OFFLINE_PROGRAM = """
import json, multiprocessing, os, socket
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

def count_attempts():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])

from decoder import Recognizer
from decoder.cli.commands import app

for command in (["recognize", CLIPS, "--jobs", "2"], ["align", CLIPS], ["adapt", CLIPS, "--lexicon", "l.db"]):
    assert not app(command, standalone_mode=False)
os.environ.pop("ORT_DISABLE_TELEMETRY", None)  # A cluster's workers do not inherit the environment.
with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    digits = next(Recognizer().recognize_all([Path(CLIPS).with_name("pin.opus")] * 2, executor=pool)).digits
package_attempts = count_attempts()
socket.socket().connect_ex(("127.0.0.1", 9))  # The counter must register this attempt.
print(json.dumps([digits, package_attempts, count_attempts()]))
"""


def test_commands_and_workers_use_no_network_and_store_no_identifier(tmp_path):
    """In a network namespace without interfaces, where the kernel counts each attempt and none can leave.

    ONNX Runtime would send only after some seconds, but it stores its identifier as soon as it is imported.
    """
    (home := tmp_path / "home").mkdir()
    program = f"CLIPS = {str(DEMO_MANIFEST)!r}{OFFLINE_PROGRAM}"
    stdout = run_python(
        program, wrapper=build_unshare_command("-rn"), cwd=tmp_path, HOME=str(home), SOUNDSCHEME_CACHE=str(tmp_path)
    )
    assert json.loads(stdout.splitlines()[-1]) == ["0742", 0, 1]
    assert list(home.rglob("*")) == []


def test_telemetry_is_disabled_before_onnx_runtime_loads():
    program = "import os, sys, decoder; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert run_python(program, ORT_DISABLE_TELEMETRY="0") == "1 False\n"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX's permissions")
@pytest.mark.parametrize("can_write", [True, False], ids=["writable temporary directory", "no writable directory"])
def test_read_only_kernel_runs_without_a_home_directory(tmp_path, can_write):
    """`.ci/installed` does the same with the whole installed package."""
    site, temporary = tmp_path / "site", tmp_path / "tmp"
    for directory in (site, temporary):
        directory.mkdir()
    (site / "hot.py").write_text(
        "from decoder.runtime.jit import jit_compile\n@jit_compile\ndef twice(x): return 2 * x\n"
    )
    for directory in [site] if can_write else [site, temporary]:
        directory.chmod(0o555)
    wrapper = build_unshare_command("-U") if os.geteuid() == 0 else ()  # Drops root's permission to write anywhere.
    program = f"import tempfile; tempfile.tempdir = {str(temporary)!r}; import hot; print(hot.twice(21))"
    assert run_python(program, wrapper=wrapper, cwd=site, HOME=str(site / "none")) == "42\n"
    assert len(list(temporary.glob("soundscheme-*/kernels/*/hot.twice*.nbi"))) == can_write


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX's permissions")
def test_world_writable_temporary_cache_is_not_used(tmp_path, monkeypatch):
    monkeypatch.delenv("SOUNDSCHEME_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: Path("~", name))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    private_root = tmp_path / f"soundscheme-{os.geteuid()}"
    assert get_cache_directory("kernels") == private_root / "kernels"
    private_root.chmod(0o777)
    assert not get_cache_directory("kernels").is_relative_to(tmp_path)
