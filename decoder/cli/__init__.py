"""The `soundscheme` command."""

import gc
import os

from decoder.cli import interruption


def main() -> None:
    """Configure the process, then run the command line. This is the console script's entry point."""
    with interruption.handle_signals():
        # --jobs provides the parallelism. BLAS threads only busy-wait on matrices this small.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Otherwise pydantic reads every installed package's metadata in search of plugins.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
        # Importing the libraries allocates a million objects, which the collector would scan repeatedly.
        gc.set_threshold(100_000)
        from decoder.cli import commands

        try:
            commands.main()
        finally:
            gc.freeze()
