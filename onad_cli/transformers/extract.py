import re
from typing import Annotated, Any

import numpy as np

from onad_cli.config.values import Names, doc
from onad_cli.core.batch import Batch, Column, Kind, numeric
from onad_cli.core.errors import suggest
from onad_cli.core.text import Text
from onad_cli.formats.numbers import POINT, parse_numbers
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import NewColumns, Transformer, TransformerOptions

_GROUP = re.compile(r"\(\?P?<(\w+)>((?:[^()]|\([^()]*\))*)\)")
_ONLY_DIGITS = re.compile(r"(?=.*(\\d|0-9))(\\[d.+-]|\[(\\d|[-\d.,+eE\\])+\]|[-\d,+*?{}():|])+")


class Extract(Transformer):
    """Replace text by the named groups of a regular expression, each as a column of its name.

    The syntax is RE2's, which always runs in linear time and has no look-around. A group that can
    only match digits and signs is a number, one that is `.*` or `.+` is text, and any other is a
    category. With no match, all are missing.
    """

    class Options(TransformerOptions, frozen=True, kw_only=True):
        pattern: Annotated[str, doc(r"Such as 'took (?P<ms>\d+) ms'.")]
        numbers: Annotated[Names, doc("Groups to read as numbers anyway.")] = Names()
        categories: Annotated[Names, doc("Groups to read as categories anyway.")] = Names()
        text: Annotated[Names, doc("Groups to read as text anyway.")] = Names()
        keep: Annotated[bool, doc("Keep the text beside the new columns.")] = False

    takes, also_takes = ("text",), ("category",)

    def prepare(self) -> None:
        if len(self.taken) > 1:
            raise self.error(f"takes one column: name it, as in `columns: {self.taken[0].name}`")
        # Arrow wants every group named.
        unnamed = r"(\\.|\[(?:\\.|[^\]\\])*\])|\((?!\?)"
        self._pattern = re.sub(unnamed, lambda found: found[1] or "(?:", self.options.pattern)
        bodies = dict(_GROUP.findall(self._pattern))
        groups = [field.name for field in self._match(Text.of([""])).type]
        if not groups:
            raise self.error("the pattern has no named group, such as (?P<name>...)")
        kinds: dict[str, Kind] = {name: _kind_of(bodies.get(name, "")) for name in groups}
        forced: dict[Kind, Names] = {
            "number": self.options.numbers,
            "category": self.options.categories,
            "text": self.options.text,
        }
        for kind, names in forced.items():
            for name in set(names) - set(groups):
                raise self.error(f"the pattern has no group '{name}' {suggest(name, groups)}")
            kinds |= dict.fromkeys(names, kind)
        sources = self.taken[0].sources
        self.produce((Column(n, kind, sources) for n, kind in kinds.items()), self.options.keep)

    def _match(self, text: Text) -> Any:
        import pyarrow as pa
        from pyarrow import compute

        from onad_cli.formats.arrow_columns import string_array

        try:
            return compute.extract_regex(string_array(text), self._pattern)
        except pa.ArrowInvalid as error:
            raise self.error(f"pattern: {error}") from None

    def compute(self, batch: Batch, rows: Rows) -> NewColumns:
        from onad_cli.formats.arrow_columns import array_text

        found = self._match(batch.texts[self.taken[0].name]).flatten()
        texts = {c.name: array_text(array) for c, array in zip(self.made, found, strict=True)}
        values = np.empty((len(batch), len(numeric(self.made))))
        for position, column in enumerate(numeric(self.made)):
            values[:, position] = parse_numbers(texts.pop(column.name), POINT)[0]
        return NewColumns(values, texts=texts)


def _kind_of(group: str) -> Kind:
    if _ONLY_DIGITS.fullmatch(group):
        return "number"
    return "text" if group.rstrip("?") in (".*", ".+") else "category"
