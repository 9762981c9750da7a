"""The stages and config sections, described from their declarations."""

import inspect
from typing import Any

import msgspec

from onad_cli.config.registry import BUILT_IN, stage_class, stage_names
from onad_cli.config.settings import Config
from onad_cli.config.values import plain
from onad_cli.stages.stage import Stage

_REFERENCE = "#/$defs/{name}"


def all_stages() -> list[tuple[str, type[Stage]]]:
    found = ((f, stage_class(f, name)) for f in BUILT_IN for name in stage_names(f))
    return [(family, stage) for family, stage in found if stage]


def _own_schema(kind: Any) -> Any:
    return kind.schema()


def _type_words(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return " | ".join(map(str, schema["enum"]))
    if "title" in schema:
        return str(schema["title"])
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(filter(None, map(_type_words, schema["anyOf"]))))
    if "$ref" in schema:
        return "stage" if schema["$ref"].endswith(tuple(BUILT_IN)) else "mapping"
    if schema.get("type") == "array":
        items = schema.get("items") or schema["prefixItems"][0]
        return f"list of {_type_words(items)}"
    words = {"null": "", "string": "text", "object": "mapping"}
    return str(words.get(schema["type"], schema["type"]))


def describe_options(options: type) -> list[dict[str, Any]]:
    """A stage's own options come before those that all stages share."""
    own = inspect.get_annotations(options)
    result = []
    for field in sorted(msgspec.structs.fields(options), key=lambda field: field.name not in own):
        schema = msgspec.json.schema(field.type, schema_hook=_own_schema)
        has_factory = field.default_factory is not msgspec.NODEFAULT
        default = field.default_factory() if has_factory else field.default
        result.append(
            {
                "name": field.name,
                "type": _type_words(schema),
                "default": "required" if field.required else plain(default),
                "description": schema.get("description", ""),
            }
        )
    return result


def describe_stage(family: str, stage: type[Stage]) -> dict[str, Any]:
    paragraphs = [" ".join(part.split()) for part in (inspect.getdoc(stage) or "").split("\n\n")]
    return {
        "name": stage.name,
        "kind": family.removesuffix("s"),
        "takes": list(stage.takes),
        "summary": paragraphs[0],
        "details": paragraphs[1:],
        "options": describe_options(stage.Options),
    }


def json_schema() -> dict[str, Any]:
    """For editors. It describes values as YAML types them; onad itself is more lenient."""
    definitions: dict[str, Any] = {
        family: {"anyOf": [{"enum": stage_names(family)}]} for family in BUILT_IN
    }

    def schema_of(kind: type) -> dict[str, Any]:
        (reference,), parts = msgspec.json.schema_components(
            [kind], schema_hook=_own_schema, ref_template=_REFERENCE
        )
        own: dict[str, Any] = parts.pop(reference["$ref"].rpartition("/")[2])
        definitions.update(parts)
        return own

    for family, stage in all_stages():
        options = {"anyOf": [schema_of(stage.Options), {"type": "null"}]}
        options |= {"description": describe_stage(family, stage)["summary"]}
        entry = {"properties": {stage.name: options}, "required": [stage.name]}
        definitions[family]["anyOf"].append(
            {"type": "object", "additionalProperties": False} | entry
        )
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return header | schema_of(Config) | {"title": "onad config", "$defs": definitions}
