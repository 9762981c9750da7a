"""How far an input has been read."""

from dataclasses import dataclass

FINGERPRINT_BYTES = 2048


@dataclass(frozen=True)
class Position:
    """A place between two records of an input, with the bytes by which to know that input again."""

    source: str
    offset: int = 0
    line: int = 1
    head: bytes = b""
    tail: bytes = b""
    columns: tuple[str, ...] = ()
    """The CSV header in force."""
    format: str = ""

    def after(self, data: bytes, size: int, line: int) -> "Position":
        """The position once `data[:size]` is passed, which is the start of `line`."""
        last = data[max(size - FINGERPRINT_BYTES, 0) : size]
        head = self.head + data[: min(size, FINGERPRINT_BYTES - len(self.head))]
        tail = (self.tail + last)[-FINGERPRINT_BYTES:]
        return Position(
            self.source, self.offset + size, line, head, tail, self.columns, self.format
        )
