"""Reading `.zst` files. The library's own stream reader takes a cut-off file for a whole one."""

from typing import BinaryIO

from zstandard import ZstdDecompressor, ZstdError

__all__ = ["ZstdError", "ZstdFile"]

# Small, since a few compressed bytes can stand for very many.
_STEP = 1024


class ZstdFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._frame = ZstdDecompressor().decompressobj()
        self._input = memoryview(b"")

    def read(self, size: int) -> bytes:
        pieces: list[bytes] = []
        while size > 0:
            self._input = self._input or memoryview(self._file.read(256 * _STEP))
            if not self._input:
                if not self._frame.eof and not pieces:
                    raise EOFError("the compressed data is cut off")
                break
            if self._frame.eof:
                self._frame = ZstdDecompressor().decompressobj()
            step = self._input[:_STEP]
            if piece := self._frame.decompress(step):
                pieces.append(piece)
                size -= len(piece)
            self._input = self._input[len(step) - len(self._frame.unused_data) :]
        return b"".join(pieces)
