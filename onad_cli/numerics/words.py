"""Words kept in fixed-size state arrays. They are for display: identity is a hash of the whole."""

import numpy as np

from onad_cli.numerics.arrays import Bytes
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import PerKey

WORD_BYTES = 48


def words(*shape: int) -> PerKey:
    return PerKey((*shape, WORD_BYTES), np.uint8, 0)


@helper
def store_word(text: Bytes, into: Bytes) -> None:
    for position in range(WORD_BYTES):
        into[position] = text[position] if position < len(text) else 0


def word_text(word: Bytes) -> str:
    text = word.tobytes().rstrip(b"\0").decode(errors="ignore")
    return text + "..." if word[-1] else text
