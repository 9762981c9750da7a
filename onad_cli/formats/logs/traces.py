"""Which lines belong to the record above: indented ones, and the rest of a stack trace."""

import numpy as np

from onad_cli.formats.logs.cells import past_spaces
from onad_cli.numerics.arrays import Bytes, Ints
from onad_cli.numerics.jit import helper, kernel, routine

MOST_BYTES = 1 << 20
"""A line that would make a record longer than this starts another."""
_SPACE, _TAB, _COLON, _HASH, _OPEN_BRACKET, _OPEN, _CLOSE, _ZERO, _NINE = b" \t:#[()09"
_IN_NAME = np.array([(chr(byte).isalnum() and byte < 128) or byte in b"_.$" for byte in range(256)])


def _choices(*texts: bytes) -> Bytes:
    """Each has its length before it."""
    return np.frombuffer(b"".join(bytes([len(text)]) + text for text in texts), np.uint8)


_PYTHON, _GO = _choices(b"Traceback (most recent call"), _choices(b"goroutine ")
_LINKS = _choices(
    b"Caused by:",
    b"During handling of the above",
    b"The above exception was",
    b"Stack trace:",
    b"[signal SIG",
)
_FRAMES, _GO_FRAMES = _choices(b"at ", b'File "', b"... "), _choices(b"created by ", b"exit status")
_EXCEPTIONS = _choices(b"Exception", b"Error", b"Throwable")


@routine
def _has(text: Bytes, choices: Bytes, at_end: bool) -> bool:
    at = 0
    while at < len(choices):
        size, same = int(choices[at]) + 0, 0
        first = len(text) - size if at_end else 0
        while same < size <= len(text) and text[first + same] == choices[at + 1 + same]:
            same += 1
        if same == size:
            return True
        at += size + 1
    return False


@helper
def _lone_name(line: Bytes) -> int:
    """The length of a name that is all of the line, or has a colon after it."""
    size = 0
    while size < len(line) and _IN_NAME[line[size]]:
        size += 1
    return size if size == len(line) or line[size] == _COLON else 0


@helper
def _is_call(line: Bytes) -> bool:
    for byte in line:
        if (byte == _OPEN) | (byte == _SPACE):
            return bool(byte == _OPEN)
    return False


@kernel
def group_lines(data: Bytes, start: Ints, end: Ints, heads: Ints, lasts: Ints) -> int:
    """Give each record's first line and its last. Returns how many there are."""
    count = 0
    takes_lines = is_timed = in_python = in_go = has_exception = was_indented = False
    for row in range(len(start)):
        line = data[start[row] : end[row]]
        indent = past_spaces(line, 0, len(line))
        if indent == len(line):
            continue
        first, belongs, is_exception = line[0], indent > 0, False
        is_python = is_go = False
        if not (belongs or _ZERO <= first <= _NINE):
            is_python = _has(line, _PYTHON, False)
            is_go = _has(line, _GO, False)
            name = _lone_name(line)
            if name and not has_exception and (is_timed or name > len("Error")):
                is_exception = _has(line[:name], _EXCEPTIONS, True)
            is_exception |= name > 0 and in_python and was_indented
            belongs = is_python or is_go or is_exception or _has(line, _LINKS, False)
            belongs |= first == _HASH and len(line) > 1 and _ZERO <= line[1] <= _NINE
            belongs |= was_indented and len(line) == 1 and first == ord("}")
            if in_go:
                belongs |= (line[-1] == _CLOSE and _is_call(line)) or _has(line, _GO_FRAMES, False)
        if not (belongs and takes_lines and end[row] - start[heads[count - 1]] <= MOST_BYTES):
            heads[count], count = row, count + 1
            # In a file whose every line is indented, each is a record.
            takes_lines = not indent or first == _TAB or _has(line[indent:], _FRAMES, False)
            is_timed = _ZERO <= first <= _NINE or first == _OPEN_BRACKET
            in_python, in_go, has_exception = indent > 0, False, False
        lasts[count - 1], was_indented = row, indent > 0
        in_python = (in_python or is_python) and not is_exception
        in_go, has_exception = in_go or is_go, has_exception or is_exception
    return count
