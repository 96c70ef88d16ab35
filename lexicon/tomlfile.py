"""Validated TOML files."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from lexicon.errors import LexiconError
from lexicon.textfile import read_text

STRICT_SCHEMA = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)
"""Unknown keys, coerced types and non-finite numbers are errors."""


def read_toml[T: BaseModel](path: Path, schema: type[T], retired_keys: Collection[str] = ()) -> T:
    """Parse and validate the file at `path`, dropping the `retired_keys` that files of earlier releases may have.

    Raises:
        LexiconError: The file is unreadable or invalid. The message names the line or the key.
    """
    try:
        table = tomllib.loads(read_text(path))
        return schema.model_validate({key: value for key, value in table.items() if key not in retired_keys})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()[:5])
        raise LexiconError(f"{path}: {'; '.join(problems)}") from None
    except ValueError as error:
        raise LexiconError(f"{path}: {error}") from None
