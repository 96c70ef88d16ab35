"""The entry point of `python -m decoder`."""

from decoder.cli import main

main()
