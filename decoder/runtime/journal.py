"""The journal of a batch: results are appended as they come, so that an interrupted run can resume.

After the header, each line holds a key, a checksum and a result as JSON. A line with a wrong checksum is ignored.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

from decoder.runtime.fingerprint import compute_fingerprint

_HEADER = b"soundscheme journal\n"


class Record(Protocol):
    """A result that can be journaled."""

    @property
    def error(self) -> str | None:
        """The error message, or None. A failed result is not journaled."""

    def to_json(self) -> dict[str, Any]:
        """Return the result as a JSON object."""


def run_with_journal[Item, Result: Record](
    path: Path,
    sources: Sequence[Item],
    compute_key: Callable[[Item], str | None],
    recognize: Callable[[list[Item]], Iterator[Result]],
    from_json: Callable[[Any], Result],
) -> Iterator[Result]:
    """Yield each source's result: the journal's if it has the source's key, or else a new one, which is appended.

    Args:
        path: The journal. A file that is not a journal is left unchanged, and the batch runs without one.
        sources: The inputs, in the order of the results.
        compute_key: Returns a fingerprint of all that determines a source's result, or None if it is not journaled.
        recognize: Yields the results of the sources that the journal lacks, in order.
        from_json: The inverse of `Record.to_json`.
    """
    if not is_journal(path):
        logging.getLogger("soundscheme").warning(f"note: {path} is not a journal, so this run cannot be resumed.")
        yield from recognize(list(sources))
        return
    keys = list(map(compute_key, sources))
    # The journal contains transcripts, so only its owner may read it.
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as writer:
        writer.seek(max(writer.tell() - 1, 0))
        # An empty file gets the header, and a truncated line gets its newline.
        _append(writer, {b"": _HEADER, b"\n": b""}.get(writer.read(1), b"\n"))
        with path.open("rb") as reader:
            offsets = {key: reader.tell() - len(line) for line in reader if (key := _verify_line(line))}
            new_results = recognize([source for source, key in zip(sources, keys, strict=True) if key not in offsets])
            for key in keys:
                if key and key in offsets:
                    reader.seek(offsets[key])
                    yield from_json(json.loads(reader.readline().split(b" ", 2)[2]))
                    continue
                result = next(new_results)
                if key and not result.error:
                    _append(writer, _format_line(key, json.dumps(result.to_json())))
                yield result


def is_journal(path: Path) -> bool:
    """Return whether `path` is missing or holds a journal, even a damaged one, and so may be written and deleted."""
    if not path.exists():
        return True
    with path.open("rb") as file:
        # A crash can leave a file truncated, or filled with NUL bytes.
        return _HEADER.startswith(file.readline().strip(b"\0")) or any(map(_verify_line, file))


def _format_line(key: str, payload: str) -> bytes:
    return f"{key} {compute_fingerprint(key, payload)[:16]} {payload}\n".encode()


def _verify_line(line: bytes) -> str | None:
    """Return the key of `line`, or None if it is damaged."""
    fields = line.decode(errors="replace").removesuffix("\n").split(" ", 2)
    return fields[0] if _format_line(fields[0], fields[-1]) == line else None


def _append(file: IO[bytes], content: bytes) -> None:
    with suppress(OSError):  # On a full disk the batch continues, and a later run repeats more of it.
        file.write(content)
