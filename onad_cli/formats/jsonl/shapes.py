"""The shapes that an input's lines have had, for a scanner that expects them again.

A line is values, with fixed text between them, such as `},"host":`. That text says which field the
next value belongs to, given the field of the last. So shapes are a graph: fields, and links between
them. Optional fields, and keys in another order, add a few links and no more.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from onad_cli.core.limits import COLUMNS, NESTING, PATH_CHARACTERS
from onad_cli.formats.object_columns import JOURNAL_TEXT, field_name
from onad_cli.numerics.arrays import Array, Ints

Path = tuple[str | int, ...]
ROOT, NONE = 0, -1
LINK = np.dtype([(name, np.int64) for name in ("first", "size", "to", "opened", "other")])
"""Its text, by its first octet and its size in bytes; the field that it leads to; how many levels
of that field's path it opens; and the next link to try. One that leads to the root ends the line,
and `opened` is then the number of bytes after the last bracket."""

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"(\s*+:)?|\{\}|\[\]|[][{}]|[^][{},\s]++')
# They are tried in turn. Where keys are data, such as ids, orjson is quicker.
_MOST_LINKS_A_FIELD = 32


class Graph(NamedTuple):
    first_link: Ints
    parent: Ints
    """Both are by field, the root and all objects and arrays included."""
    links: Array
    octets: Array


class Shapes:
    """Any thread may teach it. `known` is replaced as a whole, and never changed."""

    def __init__(self) -> None:
        self._fields: dict[Path, int] = {(): ROOT}
        self._names: dict[str, int] = {}
        self._links: list[dict[bytes, tuple[int, int]]] = [{}]
        self._lock = threading.Lock()
        self.known = self._graph(), self._names.copy()
        """With the field of each name."""

    def learn(self, lines: Iterable[bytes]) -> None:
        """They are valid JSON, and have their line ends."""
        with self._lock:
            before = sum(map(len, self._links))
            for line in lines:
                self._learn(line)
            if sum(map(len, self._links)) > before:
                self.known = self._graph(), self._names.copy()

    def _learn(self, line: bytes) -> None:
        last = ROOT
        for text, path, opened in _steps(line):
            links = self._links[last]
            if text not in links:
                if len(links) == _MOST_LINKS_A_FIELD or (field := self._field(path)) == NONE:
                    return
                links[text] = field, opened
            last = links[text][0]

    def _field(self, path: Path) -> int:
        """NONE for one that takes more than a name to read, or may be past a limit."""
        name: str | None = None
        for key in path:
            if name == JOURNAL_TEXT or len(name or "") > PATH_CHARACTERS:
                return NONE
            name = field_name(name, key, isinstance(key, int))
        if len(path) >= NESTING or len(self._fields) + len(path) > COLUMNS:
            return NONE
        if name in self._names and self._names[name] != self._fields.get(path):
            return NONE
        for depth in range(1, len(path) + 1):
            if self._fields.setdefault(path[:depth], len(self._links)) == len(self._links):
                self._links.append({})
        if name is not None:
            self._names[name] = self._fields[path]
        return self._fields[path]

    def _graph(self) -> Graph:
        first_link, links, octets = [], list[tuple[int, ...]](), bytearray()
        for own in self._links:
            first_link.append(len(links) if own else NONE)
            for left, (text, link) in zip(range(len(own), 0, -1), own.items(), strict=True):
                other = len(links) + 1 if left > 1 else NONE
                links.append((len(octets) // 8, len(text), *link, other))
                octets += text + bytes(8 - len(text) % 8)
        parent = np.array([self._fields[path[:-1]] for path in self._fields])
        return Graph(
            np.array(first_link), parent, np.array(links, LINK), np.frombuffer(octets, "<u8")
        )


def _steps(line: bytes) -> Iterator[tuple[bytes, Path, int]]:
    """For each value, and then for the line's end: the text before it, its path, and `opened`."""
    path: list[str | int] = []
    done = kept = 0
    for token in _TOKEN.finditer(line):
        if token[1]:
            path[-1] = json.loads(token[0][:-1])
            continue
        if token[0] in (b"}", b"]"):
            path.pop()
            kept = min(kept, len(path) - 1)
            continue
        if path and isinstance(path[-1], int):
            path[-1] += 1
        if token[0] in (b"{", b"["):
            path.append("" if token[0] == b"{" else -1)
        elif path:
            yield line[done : token.start()], tuple(path), len(path) - kept
            done, kept = token.end(), len(path) - 1
    yield line[done:], (), len(line) - len(line.rstrip())
