"""The templates that are known, in fixed memory, and the one that each message has.

Messages with the same masked words have the same template. A plain word is taken to vary only once
several templates differ in nothing else: a wrong merge hides news; a wrong split costs one alert.
No template ever changes, so an id means the same for good, and on any host.
"""

from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import TEMPLATES
from onad_cli.core.templates import GRAVE
from onad_cli.formats.json_text import Spans
from onad_cli.numerics.arrays import Array, Bytes, Flags, Ints
from onad_cli.numerics.jit import helper, kernel, routine
from onad_cli.numerics.vectors import copy
from onad_cli.steps.templates.masking import (
    ANY,
    MOST_WORDS,
    TEXT_BYTES,
    Words,
    split_words,
    tells_of_trouble,
    write_template,
)

ID_BYTES = 11
"""A letter, so that no reader takes it for a number, and ten hex digits."""
ENTRY = np.dtype([(name, np.int64) for name in ("id", "words", "size", "count", "seen_at")])
REGISTERS = np.dtype([(name, np.int64) for name in ("used", "clock")])
# A life cycle has up to four states: started, paused, resumed, stopped.
_FEWEST_SIBLINGS, _FEWEST_FIXED_WORDS = 4, 2
# One that has come this often gives way only if all have.
_ESTABLISHED = 3
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_GRAVE = np.frombuffer(GRAVE.encode(), np.uint8)
_LOWER_T = ord("t")
ROOM_A_ROW = len(_GRAVE) + TEXT_BYTES


class Table(NamedTuple):
    """The last slot is scratch space, for a template that is not to be learned."""

    entries: Array
    words: Array
    texts: Bytes
    registers: Array
    cache: Ints
    siblings: Ints

    @classmethod
    def empty(cls) -> "Table":
        slots = TEMPLATES + 1
        words = np.zeros((slots, MOST_WORDS), np.int32)
        texts = np.zeros((slots, TEXT_BYTES), np.uint8)
        scratch = np.zeros(4 * TEMPLATES, np.int64), np.zeros((2, MOST_WORDS), np.int64)
        return cls(np.zeros(slots, ENTRY), words, texts, np.zeros(1, REGISTERS), *scratch)


class Found(NamedTuple):
    """For each row. A slot is -1 for no message, and may go to another template in a later row."""

    slot: Ints
    is_new: Flags
    has_words: Flags
    has_exception: Flags
    ids: Bytes
    texts: Bytes
    """Each template after `GRAVE`."""
    end: Ints


@helper
def _id_of(hashes: Ints, count: int) -> int:
    digest = np.uint64(count)
    for at in range(count):
        digest = (digest + np.uint64(hashes[at] + 1)) * np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    return int(np.int64(digest >> np.uint64(24)))


@routine
def _search(t: Table, text: Bytes, words: Words, count: int, own_id: int) -> int:
    """The slot of the same words, or else the first that leaves the others open; or -1.

    For each word, it counts the templates that differ in it alone, and notes one of them.
    """
    found = -1
    for at in range(count):
        t.siblings[0, at] = 0
    for slot in range(t.registers[0].used):
        if t.entries[slot].id == own_id:
            return slot
        if t.entries[slot].words != count or found >= 0:
            continue
        differences = place = fixed = 0
        for at in range(count):
            word = t.words[slot, at]
            if word == words.hashes[at]:
                fixed += word > ANY
            elif word != ANY or tells_of_trouble(text[words.start[at] : words.end[at]]):
                differences, place = differences + 1, at
                if differences > 1:
                    break
        if not differences:
            found = slot
        elif differences == 1 and fixed >= _FEWEST_FIXED_WORDS:
            t.siblings[0, place] += 1
            t.siblings[1, place] = slot
    return found


@routine
def _open_up(t: Table, text: Bytes, words: Words, count: int) -> None:
    """Leave open the word that varies among enough siblings, and those that they leave open."""
    for place in range(count):
        is_trouble = tells_of_trouble(text[words.start[place] : words.end[place]])
        if t.siblings[0, place] >= _FEWEST_SIBLINGS and not is_trouble:
            for at in range(count):
                words.hashes[at] = ANY if at == place else t.words[t.siblings[1, place], at]
            return


@routine
def _free_slot(t: Table) -> int:
    r: Any = t.registers[0]
    if r.used < TEMPLATES:
        r.used += 1
        return int(r.used - 1)
    oldest, lowest = 0, 1 << 62
    for slot in range(TEMPLATES):
        entry: Any = t.entries[slot]
        rank = entry.seen_at + r.clock * (entry.count >= _ESTABLISHED)
        if rank < lowest:
            oldest, lowest = slot, rank
    return oldest


@kernel
def assign(t: Table, messages: Spans, words: Words, learns: bool, out: Found) -> None:
    r: Any = t.registers[0]
    size = 0
    for row in range(len(out.slot)):
        text = messages[0][messages[1][row] : messages[2][row]]
        r.clock += learns
        out.slot[row], out.end[row] = -1, size
        if not len(text):
            continue
        count, out.has_exception[row] = split_words(text, words)
        own_id = _id_of(words.hashes, count)
        slot = t.cache[own_id & (len(t.cache) - 1)]
        if slot >= r.used or t.entries[slot].id != own_id:
            slot = _search(t, text, words, count, own_id)
        if slot < 0:
            _open_up(t, text, words, count)
            slot, out.is_new[row] = _free_slot(t) if learns else TEMPLATES, True
            new: Any = t.entries[slot]
            new.id, new.words, new.count = _id_of(words.hashes, count), count, 0
            new.size = write_template(text, words, count, t.texts[slot])
            for at in range(MOST_WORDS):
                t.words[slot, at] = words.hashes[at] if at < count else 0
        entry: Any = t.entries[slot]
        t.cache[own_id & (len(t.cache) - 1)] = out.slot[row] = slot
        if learns:
            entry.count, entry.seen_at = entry.count + 1, r.clock
        out.has_words[row] = count > 1 or (count == 1 and t.words[slot, 0] > ANY)
        out.ids[row * ID_BYTES] = _LOWER_T
        for at in range(1, ID_BYTES):
            out.ids[row * ID_BYTES + at] = _HEX[entry.id >> 4 * (ID_BYTES - 1 - at) & 15]
        copy(_GRAVE, out.texts[size:])
        copy(t.texts[slot, : entry.size], out.texts[size + len(_GRAVE) :])
        size = out.end[row] = size + len(_GRAVE) + entry.size
