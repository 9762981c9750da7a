"""Which records are at error level or worse."""

import numpy as np

from onad_cli.core.text import Text
from onad_cli.fields.field_names import is_level
from onad_cli.formats.json_text import Spans
from onad_cli.formats.log_words import ERROR, digits_end, head_of, letters_at, level_of
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Flags
from onad_cli.numerics.jit import kernel

_HEAD_BYTES = 200
# Syslog and the journal count down from 3; bunyan, pino and their kin count up from 50.
_HIGHEST_PRIORITY, _LOWEST_NUMBER = ord("3"), ord("5")


@kernel
def _by_level(levels: Spans, is_known: Flags, out: Flags) -> None:
    for row in range(len(out)):
        text = levels[0][levels[1][row] : levels[2][row]]
        if len(text) and not is_known[row]:
            is_known[row], is_number = True, digits_end(text, 0, len(text)) == len(text)
            if not is_number:
                is_letter = len(text) == 1 and text[0] in (ord("E"), ord("F"))
                out[row] = is_letter or level_of(letters_at(text, 0, len(text))[0]) == ERROR
            else:
                is_low = len(text) == 1 and text[0] <= _HIGHEST_PRIORITY
                out[row] = is_low or (len(text) == 2 and text[0] >= _LOWEST_NUMBER)


@kernel
def _by_message(messages: Spans, is_known: Flags, out: Flags) -> None:
    for row in range(len(out)):
        start, end = messages[1][row], messages[2][row]
        if not is_known[row]:
            out[row] = head_of(messages[0], start, min(end, start + _HEAD_BYTES))[4] == ERROR


def are_error_levels(levels: Text) -> Flags:
    is_known, out = np.zeros((2, len(levels)), np.bool_)
    _by_level(levels.spans, is_known, out)
    return out


def are_errors(records: Records, messages: Text) -> Flags:
    """By a field that names the level or, where there is none, by the start of the message."""
    is_known, out = np.zeros((2, len(records)), np.bool_)
    for name in sorted(filter(is_level, records.fields)):
        _by_level(records.text(name).spans, is_known, out)
    if not is_known.all():
        _by_message(messages.spans, is_known, out)
    return out
