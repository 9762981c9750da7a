"""Write the state fixtures of the current format: python tests/state_fixtures.py.

Only for a format that is not released yet. tests/fixtures/README.md says what they are.
"""

import json
from pathlib import Path

from harness import jsonl, new_model, output_of, parse_jsonl
from stage_examples import CONFIGS, mixed_records

from onad_cli.state import document

FOLDER = Path(__file__).parent / "fixtures"
CUTS = {"unresolved": 12, "warming": 45}
MEASURES = ["mean:a", "p95:b", "distinct:kind", "share:kind=*", "templates:message"]
STEPS = {
    "step_templates": {"input": {"message": "message"}},
    "step_buckets": {"buckets": {"every": "1h", "measure": MEASURES}},
}


def results_of(output):
    def rounded(value):
        return None if value is None else float(f"{value:.7g}")

    return [
        [rounded(r["onad_score"]), rounded(r["onad_p"]), r["onad_anomaly"] + r["onad_alert"]]
        for r in parse_jsonl(output)
    ]


def main():
    folder = FOLDER / f"format_{document.FORMAT}"
    folder.mkdir(exist_ok=True)
    records, lines = mixed_records(260, hosts=("a", "b")), []
    (folder / "next.jsonl").write_bytes(following := jsonl(records[180:]))
    for name, config in (CONFIGS | STEPS | dict.fromkeys(CUTS, CONFIGS["auto"])).items():
        model, stem = new_model(config, group_by=["host"]), name.replace(" ", "_")
        output_of(model, jsonl(records[180 - CUTS.get(name, 180) : 180]), goes_on=name in STEPS)
        (folder / f"{stem}.yaml").write_bytes(document.dumps(model))
        results = results_of(output_of(model, following))
        lines.append(json.dumps([stem, results], separators=(",", ":")) + "\n")
    (folder / "results.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
