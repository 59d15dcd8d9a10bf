"""Reads a JSON Lines, JSON or parquet file as numbered rows."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdgrok.errors import UserError, first_line

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Yields (number, row). The content tells the format, since public files are often misnamed.

    The number is the line in JSON Lines, else the row's place from 1. Decimals in JSON stay text, so that
    a gold keeps its digits.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(
            f"{path}: cannot be read ({error.strerror}); give the path of a problem file"
        ) from None
    if data.startswith(b"PAR1"):
        return enumerate(_parquet(path), 1)
    text = _decode(data, path)
    if text.lstrip().startswith("["):
        return enumerate(_json(text, path, first=1), 1)
    lines = enumerate(text.split("\n"), 1)
    return ((number, _json(line, path, first=number)) for number, line in lines if line.strip())


def _decode(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not {encoding.upper()} text; save it as UTF-8") from None
    if "\0" in text:
        raise UserError(f"{path}: holds NUL bytes, so it is binary or UTF-16 with no mark; save it as UTF-8")
    # Files joined with `cat` have a byte order mark at the start of each part.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _json(text: str, path: Path, *, first: int) -> Any:
    try:
        return json.loads(text, parse_float=str, parse_int=str)
    except (json.JSONDecodeError, RecursionError) as error:
        line = first + getattr(error, "lineno", 1) - 1
        raise UserError(
            f"{path}, line {line}: not valid JSON ({getattr(error, 'msg', 'nested too deeply')}); "
            "a problem file is JSON Lines with one object a line, a JSON array, or parquet"
        ) from None


def _parquet(path: Path) -> list[dict[str, Any]]:
    import pyarrow.parquet  # Slow to import, and most files are not parquet.

    try:
        return pyarrow.parquet.read_table(path).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path}: a damaged parquet file ({first_line(error)}); fetch it again") from None
