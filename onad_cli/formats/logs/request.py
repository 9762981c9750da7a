"""A web request, wherever it stands in a line: `"GET /path HTTP/1.1" 200`."""

import numpy as np

from onad_cli.formats.log_words import digits_end, letters_at
from onad_cli.formats.logs.cells import Cells, put
from onad_cli.numerics.arrays import Bytes
from onad_cli.numerics.jit import helper, routine

_SPACE, _QUOTE, _UPPER_H, _SLASH = b' "H/'


@helper
def word_start(text: Bytes, first: int, end: int) -> int:
    while end > first and text[end - 1] != _SPACE:
        end -= 1
    return end


@helper
def put_request(out: Cells, start: int, end: int, code: int) -> int:
    """As the method, whose `code` that of the path follows. Returns where the protocol starts."""
    method = letters_at(out.text, start, end)[1]
    if not start < method < end or out.text[method] != _SPACE:
        return -1
    protocol = word_start(out.text, method + 1, end)
    put(out, code, start, method)
    put(out, code + 1, method + 1, protocol - 1 if protocol > method + 1 else end)
    return protocol if protocol > method + 1 else end


@routine
def find_request(out: Cells, start: int, end: int, code: int, status_code: int) -> None:
    """Many servers log theirs within a message."""
    text, opening = out.text, -1
    for at in range(start, end - len(" 200")):
        if text[np.uint64(at)] == _QUOTE:
            protocol = at - len("HTTP/1.1")
            has_status = text[at + 1] == _SPACE and digits_end(text, at + 2, end) == at + 5
            is_request = (
                0 <= opening < protocol
                and text[protocol] == _UPPER_H
                and text[protocol + 4] == _SLASH
            )
            if is_request and has_status and put_request(out, opening + 1, at, code) >= 0:
                put(out, status_code, at + 2, at + 5)
                return
            opening = at
