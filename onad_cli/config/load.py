"""Reading a config file, and laying the command line's flags over it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from onad_cli.config.settings import Buckets, Config
from onad_cli.config.values import InvalidError, Section, plain, validate
from onad_cli.config.yaml_text import Lines, YamlError, load_yaml
from onad_cli.core.errors import UsageError, suggest
from onad_cli.core.limits import CONFIG_BYTES

BUCKET_KEYS = Buckets.__struct_fields__
_PACKAGE = Path(__file__).parent.parent
_TYPE_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`str`": "text",
    "`array`": "a list",
    "`object`": "a mapping",
    "`null`": "nothing",
}


def shipped_configs() -> dict[str, Path]:
    # A wheel carries them inside the package; a checkout has them beside it.
    folders = (_PACKAGE / "shipped_configs", _PACKAGE.parent / "configs")
    folder = folders[0] if folders[0].is_dir() else folders[1]
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _is_shipped(name: str) -> bool:
    return not Path(name).exists() or Path(name).is_dir()


def read_config(name: str) -> Config:
    """Load a file, or a shipped config by its name."""
    path = Path(name)
    if _is_shipped(name):
        shipped = shipped_configs()
        if name not in shipped:
            raise UsageError(f"no config file '{name}' {suggest(name, shipped, 'shipped configs')}")
        path = shipped[name]
    with path.open("rb") as file:
        text = file.read(CONFIG_BYTES + 1)
    if len(text) > CONFIG_BYTES:
        raise UsageError(f"{name}: larger than the limit of {CONFIG_BYTES >> 20} MB for a config")
    lines: Lines = {}
    try:
        return parse_config(load_yaml(text, lines), name, lines)
    except YamlError as error:
        raise UsageError(f"{name}, {error}") from None


def parse_config(raw: Any, source: str = "config", lines: Lines | None = None) -> Config:
    if isinstance(raw, dict):
        if "onad_state" in raw:
            raise UsageError(f"{source} is a state, not a config: pass it with --state")
        # A section with nothing under it is as good as absent; a bare `drift:` asks for defaults.
        raw = {k: {} if v is None else v for k, v in raw.items() if v is not None or k == "drift"}
    try:
        return validate({} if raw is None else raw, Config)
    except InvalidError as error:
        path = error.path
        while lines and path and path not in lines:
            path = path[:-1]
        where = f"{source}, line {lines.get(path, 1)}" if lines else source
        names = ".".join(step for step in error.path if not step.isdigit())
        raise UsageError(f"{where}: {names + ': ' if names else ''}{_worded(error)}") from None


def _worded(error: InvalidError) -> str:
    problem = error.problem.replace(" | null`", "`")
    for code, words in _TYPE_WORDS.items():
        problem = problem.replace(code, words)
    return problem[0].lower() + problem[1:]


def plain_config(config: Config) -> dict[str, Any]:
    """The inverse of `parse_config`."""
    unused = {"buckets"} if config.buckets == Buckets() else set()
    return {n: part for n, part in plain(config).items() if part is not None and n not in unused}


@dataclass(frozen=True)
class Request:
    """What the user asked for: perhaps a config, and flags that override `input` or `buckets`."""

    config: Config | None = None
    flags: dict[str, Any] = field(default_factory=dict)
    shipped: str | None = None
    """The config's name, if it is a shipped one."""

    @classmethod
    def named(cls, name: str | None, flags: dict[str, Any]) -> "Request":
        if not name:
            return cls(None, flags)
        return cls(read_config(name), flags, name if _is_shipped(name) else None)

    def merged(self) -> Config:
        config = self.config or Config()
        own = {name: value for name, value in self.flags.items() if name in BUCKET_KEYS}
        others = {name: value for name, value in self.flags.items() if name not in own}
        buckets = with_flags(config.buckets, own)
        return replace(config, input=with_flags(config.input, others), buckets=buckets)


def with_flags(settings: Section, flags: dict[str, Any]) -> Section:
    if not flags:
        return settings
    try:
        return validate(plain(settings) | flags, type(settings))
    except InvalidError as error:
        flag = "".join(f"--{step.replace('_', '-')}: " for step in error.path[:1])
        raise UsageError(flag + _worded(error)) from None
