"""YAML without its surprises.

Scalars stay text until a declared type reads them, so `1e-8` can be a number and `no` a column.
A repeated key is an error, and neither aliases nor nesting can exhaust memory.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import yaml

from onad_cli.core.limits import NESTING, YAML_ALIAS_NODES

Lines = dict[tuple[str, ...], int]
Pack = Callable[[tuple[str, ...], Any, int], Any]
"""Given a list or mapping with its path and its number of nodes: what to keep in its place."""
_NULLS = ("", "~", "null", "Null", "NULL")
_SPECIAL = {".nan": "nan", ".inf": "inf", "-.inf": "-inf"}
_TAG = "tag:yaml.org,2002:"
_KNOWN_TAGS = {None, "!", *(_TAG + t for t in ("str", "int", "float", "bool", "seq", "map"))}
_BARE_POINT = re.compile(r"-?\.\d+(e[-+]?\d+)?")
_NO_KEY = object()


class YamlError(ValueError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass
class _Open:
    """A list or mapping whose end has not been read yet."""

    content: Any
    path: tuple[str, ...] = ()
    anchor: str | None = None
    nodes_before: int = 0
    key: Any = _NO_KEY
    merged: dict[str, Any] = field(default_factory=dict)


def load_yaml(text: bytes, lines: Lines | None = None, pack: Pack | None = None) -> Any:
    """Parse one document. `lines` gets the line of every key and list item."""
    try:
        return _build(text, lines, pack)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise YamlError(f"not valid YAML: {error.problem}", line) from None
    except yaml.YAMLError:
        raise YamlError("not valid YAML: it is not UTF-8 text", 1) from None


def _build(text: bytes, lines: Lines | None, pack: Pack | None) -> Any:
    stack = [_Open([])]
    anchors: dict[str | None, tuple[Any, int]] = {}
    nodes = aliased = 0
    event: Any
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        line, top = event.start_mark.line + 1, stack[-1]
        nodes += 1
        step = str(len(top.content) if isinstance(top.content, list) else top.key)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, line)
            anchors[event.anchor] = value, 1
        elif isinstance(event, yaml.CollectionStartEvent):
            _check_tag(event, line)
            if len(stack) > NESTING:
                raise YamlError(f"nested deeper than the limit of {NESTING} levels", line)
            path = (*top.path, step) if len(stack) > 1 else ()
            if lines is not None:
                lines.setdefault(path, line)
            content: Any = [] if isinstance(event, yaml.SequenceStartEvent) else {}
            stack.append(_Open(content, path, event.anchor, nodes))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            value = closed.merged | closed.content if closed.merged else closed.content
            value = pack(closed.path, value, nodes - closed.nodes_before) if pack else value
            anchors[closed.anchor] = value, nodes - closed.nodes_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise YamlError(f"unknown alias *{event.anchor}; quote a glob as '*...'", line)
            value, size = anchors[event.anchor]
            nodes, aliased = nodes + size, aliased + size
            if aliased > YAML_ALIAS_NODES:
                problem = f"aliases expand past the limit of {YAML_ALIAS_NODES:,} values"
                raise YamlError(problem, line)
        else:
            continue
        _place(stack[-1], value, line, lines)
    if len(stack[0].content) > 1:
        raise YamlError("more than one YAML document", line)
    return stack[0].content[0] if stack[0].content else None


def _place(into: _Open, value: Any, line: int, lines: Lines | None) -> None:
    if isinstance(into.content, list):
        if lines is not None:
            lines.setdefault((*into.path, str(len(into.content))), line)
        into.content.append(value)
    elif into.key is _NO_KEY:
        if not isinstance(value, str):
            raise YamlError("a key must be a name", line)
        if value in into.content:
            raise YamlError(f"the key '{value}' is repeated", line)
        if lines is not None:
            lines[*into.path, value] = line
        into.key = value
    else:
        merged = value if isinstance(value, list) else [value]
        if into.key == "<<" and all(isinstance(each, dict) for each in merged):
            for each in reversed(merged):
                into.merged |= each
        else:
            into.content[into.key] = value
        into.key = _NO_KEY


def _check_tag(event: Any, line: int) -> None:
    if event.tag not in _KNOWN_TAGS:
        raise YamlError(f"the tag {event.tag} is not supported", line)


def _scalar(event: Any, line: int) -> Any:
    text: str = event.value
    if event.tag == _TAG + "binary":
        try:
            return base64.b64decode(text)
        except ValueError:
            raise YamlError("damaged binary data", line) from None
    _check_tag(event, line)
    if event.style or event.tag:
        return text
    if text in _NULLS:
        return None
    if "." in text[:2]:
        return text.replace(".", "0.") if _BARE_POINT.fullmatch(text) else _SPECIAL.get(text, text)
    return text


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Text that our loader would rewrite as a number must be quoted.
_Dumper.add_implicit_resolver(_TAG + "float", re.compile(r"-?\.\d+e[-+]?\d+$|-\.\d+$"), ["-", "."])


def dump_yaml(content: Any, width: int = 100) -> str:
    return yaml.dump(
        content,
        Dumper=_Dumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=width,
    )
