"""The subprocess that compiles one grammar under a memory limit. Its parent enforces the timeout."""

import pickle
import sys

from lexicon.errors import LexiconError

MAX_COMPILE_SECONDS = 10
MAX_COMPILE_BYTES = 2 << 30


def main() -> None:
    """Read a pickled `WordFst` and `Lexicon` from stdin, and write their graph or an error message to stdout."""
    try:
        from lexicon.transducers import build_variant_graph

        if sys.platform == "linux":
            import resource

            # The address space that NumPy has reserved for its threads does not count towards the limit.
            with open("/proc/self/statm") as statm:  # noqa: PTH123
                limit = int(statm.read().split()[0]) * resource.getpagesize() + MAX_COMPILE_BYTES
            if resource.getrlimit(resource.RLIMIT_AS)[1] == resource.RLIM_INFINITY:
                resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        result: object = build_variant_graph(*pickle.load(sys.stdin.buffer))
    except LexiconError as error:
        result = str(error)
    pickle.dump(result, sys.stdout.buffer)
