"""From format 1. It did not describe its arrays, so they stay undescribed until the next save."""

import copy
import json
import struct
from typing import Any

Document = dict[str, Any]
_FINGERPRINT_BYTES = 2048
# Format 1 kept a config's content, not its name. These are the configs that were shipped with it.
_SHIPPED: dict[str, Document] = {
    "access_logs": {
        "input": {"categories": ["*status*"]},
        "transformers": ["log"],
        "detector": {"ensemble": {"members": ["rarity", "gaussian"]}},
    },
    "magnifier": {
        "detector": {"gaussian": {"memory": 1000000000000000}},
        "threshold": {"density": 0.01},
    },
    "robot": {
        "input": {"features": ["q", "torque"]},
        "transformers": [
            {"derivatives": {"columns": ["q"], "order": 3}},
            {"joint_power": {"torque": ["torque"], "velocity": ["q.*.velocity"]}},
        ],
        "detector": "crowd",
    },
    "sensors": {"detector": "control_chart", "threshold": {"score": 3.5}},
    "servers": {"input": {"group_by": ["host"]}, "threshold": {"cooldown": "30m"}},
    "text_logs": {
        "input": {"format": "lines"},
        "transformers": [{"tokenize": {"mask_digits": True, "mask_ids": True}}],
        "detector": {"rarity": {"capacity": 8192}},
    },
    "transactions": {
        "transformers": ["log"],
        "detector": {"ensemble": {"members": ["crowd", "rarity"]}},
        "threshold": {"cooldown": 0},
    },
    "wide": {"detector": {"pca_residual": {"n_components": 10}}},
}


def from_format_1(old: Document) -> Document:
    new = copy.deepcopy(old)
    new["request"] = _request(new.pop("given"), new["config"]["input"])
    # Limits that nobody asked for follow today's defaults.
    new["config"]["limits"] = new["request"]["config"].get("limits", {})
    new["cursors"] = [_cursor(cursor) for cursor in new.get("cursors", ())]
    new["first_records"] = [json.dumps(r) for r in new.get("first_records", ())]
    if arrays := new.get("arrays"):
        _name_chosen_detectors(new["config"]["detector"], "", arrays)
        _bring_arrays_forward(arrays)
        if "drift" in arrays:
            fence = arrays["drift/fence"]
            arrays["drift"] |= {"lowest": fence["low"], "highest": fence["high"]}
    return new


def _bring_arrays_forward(arrays: Document) -> None:
    def fresh(names: str) -> Document:
        return dict.fromkeys(names.split(), "fresh")

    arrays["explanation/bands"] = fresh("errors")
    arrays["incidents/cooldown"] = arrays["incidents"] | fresh("clock")
    arrays["incidents"] = fresh("id start why surprise deviation severity anomalies opened")
    arrays["incidents"] |= fresh("latest_start last_anomaly")
    arrays["keys"] |= fresh("longest_gap times")
    arrays["muting"] = fresh("is_disturbed")
    for path in list(arrays):
        name = path.rpartition("/")[2]
        if name == "calibration":
            arrays[path] |= fresh("runs") | {"tail": _shorter_tails(arrays[path]["tail"])}
            arrays[path.removesuffix(name) + "repeats"] = fresh("last run runs share")
        elif name in ("gaussian", "control_chart", "seasonal"):
            arrays[f"{path}/latecomers"] = fresh("waiting")
        elif name == "rarity":
            arrays[path] |= fresh("recent clock")
            arrays[f"{path}/peaks"] = fresh("stretch peak usual typical highest ages")
            arrays[f"{path}/surging"] = fresh("records timetable")


def _shorter_tails(stored: Any) -> Any:
    """Each key's six numbers ended with two limits that followed from the first four."""
    if isinstance(stored, bytes):
        import zstandard

        try:
            return [
                list(row[:4]) for row in struct.iter_unpack("<6d", zstandard.decompress(stored))
            ]
        except (zstandard.ZstdError, struct.error) as error:
            raise ValueError(f"a calibration's tail: {error}") from None
    return stored if stored == "fresh" else [row[:4] for row in stored]


def _request(given: Document, settings: Document) -> Document:
    config, flags = (json.loads(given.get(part, "{}")) for part in ("config", "flags"))
    # A flag with this value was stored, whichever flag it was.
    if flags.get("rejects") == "lines":
        del flags["rejects"]
        settings["rejects"] = config.get("input", {}).get("rejects")
    config = {name: part for name, part in config.items() if part or name == "drift"}
    shipped = next((name for name, content in _SHIPPED.items() if content == config), None)
    return {"shipped": shipped, "config": config, "flags": flags}


def _cursor(cursor: Document) -> Document:
    is_backlog = cursor.pop("is_backlog", "false") == "true"
    head_size = min(int(cursor["offset"]), _FINGERPRINT_BYTES)
    return cursor | {"head_size": head_size, "skipped": "backlog" if is_backlog else ""}


def _name_chosen_detectors(detector: Document, path: str, arrays: Document) -> None:
    """Within an ensemble, `auto` was stored as such. The arrays' paths say what it chose."""
    ((name, options),) = detector.items()
    if name == "ensemble":
        for number, member in enumerate(options["members"], 1):
            _name_chosen_detectors(member["detector"], f"{path}ensemble/{number}/", arrays)
    elif name == "auto":
        chosen, own = _detector_at(path, arrays), {"columns": options["columns"]}
        if chosen == "ensemble":
            names = (_detector_at(f"{path}ensemble/{number}/", arrays) for number in range(1, 5))
            members = [*filter(None, names)]
            is_series = "mahalanobis" in members or "pca_residual" in members
            crowd = {"crowd": {"n_groups": 32}} if is_series else "crowd"
            own["members"] = [crowd if each == "crowd" else each for each in members]
        detector.clear()
        detector[chosen] = own


def _detector_at(path: str, arrays: Document) -> str:
    """Transformers' names start with their number."""
    parts = (key.removeprefix(path).split("/")[0] for key in arrays if key.startswith(path))
    return next((part for part in parts if part != "calibration" and not part[0].isdigit()), "")
