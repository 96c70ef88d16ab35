import gc
import os
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import settings

from lexicon import load_language

# As in the command: the collector would walk the libraries' million objects again and again while numba compiles.
gc.set_threshold(100_000)

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

SLOWEST_MODULES = (("test_accuracy", "test_recipes"), ("test_training", "test_new_languages", "test_docs"))
"""The modules that each of two xdist workers starts with, so that neither ends the run alone on a long test."""


def pytest_collection_modifyitems(items):
    """Move `SLOWEST_MODULES` to the start of each half of `items`: `--dist worksteal` gives each worker a half."""
    first, second = ([item for item in items if item.path.stem in names] for names in SLOWEST_MODULES)
    others = [item for item in items if not any(item.path.stem in names for names in SLOWEST_MODULES)]
    split_index = max(0, len(items) // 2 - len(first))
    items[:] = first + others[:split_index] + second + others[split_index:]


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """The temporary directory of this test run, which all xdist workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(shared_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOUNDSCHEME_CACHE", str(shared_directory / "cache"))
        yield


@pytest.fixture(scope="session")
def english():
    return load_language("en")


@pytest.fixture(scope="session")
def speech_directory():
    """The directory of the manifests of real speech."""
    directory = Path(os.environ.get("SOUNDSCHEME_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (directory / "dev-native.tsv").exists():
        pytest.skip("needs the real speech corpora; set SOUNDSCHEME_DATA to their directory")
    return directory


@pytest.fixture(params=["sqlite", "postgresql"])
def database_location(request, tmp_path):
    """The path or URL at which a new lexicon database can be created."""
    if request.param == "sqlite":
        yield str(tmp_path / "lexicon.db")
        return
    if "SOUNDSCHEME_TEST_POSTGRES" not in os.environ:
        pytest.skip("needs a PostgreSQL server; set SOUNDSCHEME_TEST_POSTGRES to its URL")
    server = sa.create_engine(os.environ["SOUNDSCHEME_TEST_POSTGRES"], isolation_level="AUTOCOMMIT")
    name = f"test_{uuid.uuid4().hex}"
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield server.url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture
def run_cli(capsys):
    """A function that runs the CLI in this process, and returns its exit status, stdout and stderr."""
    from decoder.cli.commands import main

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        return exit_info.value.code, *capsys.readouterr()

    return run_command
