"""Compressed files, known by their first bytes. Each library is imported when it is needed."""

import re
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from onad_cli.core.memory import usable_memory

SUFFIXES = (".gz", ".zst", ".xz", ".bz2")
MAGIC_BYTES = 10
# Small, since a few compressed bytes can stand for very many.
_STEP = 1024


class Unpacker(NamedTuple):
    read: Callable[[int], bytes]
    """It gives all that comes before any damage, and only then raises."""
    damage: tuple[type[Exception], ...]


def _gzip(file: BinaryIO) -> Unpacker:
    import gzip
    import zlib

    return Unpacker(gzip.GzipFile(fileobj=file).read1, (EOFError, zlib.error, gzip.BadGzipFile))


def _xz(file: BinaryIO) -> Unpacker:
    import lzma

    return Unpacker(lzma.LZMAFile(file).read1, (EOFError, lzma.LZMAError))


def _bzip2(file: BinaryIO) -> Unpacker:
    import bz2

    return Unpacker(bz2.BZ2File(file).read1, (EOFError, OSError))


def _zstd(file: BinaryIO) -> Unpacker:
    import zstandard

    # `--long` needs a window of up to 2 GB, of which only what is used takes memory.
    window = min(1 << 31, usable_memory() // 2)
    frames = _ZstdFrames(
        file, lambda: zstandard.ZstdDecompressor(max_window_size=window).decompressobj()
    )
    return Unpacker(frames.read, (EOFError, zstandard.ZstdError))


_BY_MAGIC = {
    rb"\x1f\x8b": _gzip,
    rb"\xfd7zXZ\x00": _xz,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": _bzip2,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
}


def unpacker_for(magic: bytes) -> Callable[[BinaryIO], Unpacker] | None:
    return next((how for pattern, how in _BY_MAGIC.items() if re.match(pattern, magic)), None)


class _ZstdFrames:
    """The library's own stream reader takes a cut-off file for a whole one."""

    def __init__(self, file: BinaryIO, new_frame: Callable[[], Any]) -> None:
        self._file, self._new_frame = file, new_frame
        self._frame = new_frame()
        self._input = memoryview(b"")

    def read(self, size: int) -> bytes:
        while True:
            self._input = self._input or memoryview(self._file.read(256 * _STEP))
            if not self._input:
                if not self._frame.eof:
                    raise EOFError("the compressed data is cut off")
                return b""
            if self._frame.eof:
                self._frame = self._new_frame()
            step = self._input[:_STEP]
            piece: bytes = self._frame.decompress(step)
            self._input = self._input[len(step) - len(self._frame.unused_data) :]
            if piece:
                return piece
