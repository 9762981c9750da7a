"""A state's large arrays, as lines of their own that no YAML parser need look at.

A state has blocks of keys, as `- !!binary` and zstd's output. An export has a line for each key.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
import pybase64
import zstandard

from onad_cli.numerics.arrays import Array

CHECKSUM = b"checksum: sha256-"
_ITEM, _BINARY = b"    - ", b"    - !!binary "
_MARKER = "onad_piece_"
# JSON has none of these, so numbers that no model holds stand in on the way.
_SPECIAL = {b".nan": 1.2345678e-38, b"-.inf": -3.4012345e38, b".inf": 3.4012345e38}
_NUMBERS = b"[]0123456789+-.,eEnaif \r\n"
# Shorter rows stay lists, since a migration may have to read them.
_SHORTEST_PIECE = 200


@dataclass(frozen=True)
class Block:
    """Some keys' values, compressed."""

    packed: bytes


@dataclass(frozen=True)
class Row:
    """One key's values as they were written, kept compressed until their type is known."""

    packed: bytes

    @classmethod
    def of(cls, text: bytes) -> "Row":
        # The copy frees the room that zstd set aside for the worst case.
        return cls(bytes(memoryview(zstandard.compress(text, 1))))

    def values(self) -> Any:
        text = zstandard.decompress(self.packed)
        if b"." in text and b'"' not in text:
            text = text.replace(b".nan", b"null").replace(b"-.inf", b'"-inf"')
            text = text.replace(b".inf", b'"inf"')
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            from onad_cli.config.yaml_text import load_yaml

            return load_yaml(zstandard.decompress(self.packed))


def block_line(data: bytes | memoryview) -> bytes:
    return b"".join((_BINARY, pybase64.b64encode(zstandard.compress(data, 1)), b"\n"))


def row_lines(rows: Array) -> bytes:
    """In a form that any YAML reader takes for numbers."""
    odd = rows.dtype.kind == "f" and not np.isfinite(rows).all()
    if odd:
        nan, lowest, highest = _SPECIAL.values()
        rows = np.nan_to_num(rows, nan=nan, neginf=lowest, posinf=highest)
    text = b"".join(b"%b%b\n" % (_ITEM, _json(row)) for row in rows)
    for word, number in _SPECIAL.items() if odd else ():
        text = text.replace(_json(rows.dtype.type(number)), word)
    if b"e" in text:
        text = re.sub(rb"e(?=\d)", b"e+", re.sub(rb"e(?<=[-\[, ]\de)", b".0e", text))
    return text


def _json(values: Any) -> bytes:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)


@dataclass
class Skeleton:
    """A document with a marker in place of each piece."""

    text: bytes = b""
    pieces: dict[str, Block | Row] = field(default_factory=dict)
    checksum: str | None = None
    """That which its last line gives."""
    digest: str = ""
    """That of all before it."""

    @classmethod
    def read(cls, lines: Iterable[bytes]) -> "Skeleton":
        found, kept, digest, has_arrays = cls(), bytearray(), hashlib.sha256(), False
        for line in lines:
            if found.checksum is not None or line.startswith(CHECKSUM):
                rest = line.removeprefix(CHECKSUM).strip().decode(errors="replace")
                found.checksum = (found.checksum or "") + rest
                continue
            # A checkout or a copy on Windows may have changed the line ends.
            line = line[:-2] + b"\n" if line.endswith(b"\r\n") else line
            digest.update(line)
            has_arrays |= line.rstrip()[-7:] == b"arrays:" if len(line) < 99 else False
            if has_arrays and (piece := _piece_of(line)):
                found.pieces[name := f"{_MARKER}{len(found.pieces)}"] = piece
                line = b"%b%b\n" % (_ITEM, name.encode())
            kept += line
        found.text, found.digest = bytes(kept), digest.hexdigest()
        return found

    def fill(self, arrays: Any) -> None:
        """Put the pieces in place of their markers."""
        for owner in arrays.values() if isinstance(arrays, dict) else ():
            for items in owner.values() if isinstance(owner, dict) else ():
                for at, item in enumerate(items if isinstance(items, list) else ()):
                    if isinstance(item, str) and item in self.pieces:
                        items[at] = self.pieces.pop(item)


def _piece_of(line: bytes) -> Block | Row | None:
    if line.startswith(_BINARY):
        try:
            return Block(pybase64.b64decode(memoryview(line)[len(_BINARY) : -1], validate=True))
        except ValueError:
            return None
    is_row = len(line) > _SHORTEST_PIECE and line.startswith(_ITEM + b"[")
    if is_row and line.count(b"[") == line.count(b"]") and not line.translate(None, _NUMBERS):
        return Row.of(line[len(_ITEM) :])
    return None


def with_checksum(pieces: Iterable[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
        yield piece
    yield CHECKSUM + digest.hexdigest().encode() + b"\n"
