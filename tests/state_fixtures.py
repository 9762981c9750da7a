"""Write the state fixtures of the current format: python tests/state_fixtures.py.

Only for a new format. The fixtures of a released one are never made again: they prove that its
states still open.
"""

from pathlib import Path

import yaml
from harness import jsonl, new_model, output_of, parse_jsonl
from stage_examples import CONFIGS, mixed_records

from onad_cli.state import document

FOLDER = Path(__file__).parent / "fixtures"
CUTS = {"unresolved": 12, "warming": 45}


def main():
    folder = FOLDER / f"format_{document.FORMAT}"
    folder.mkdir(exist_ok=True)
    records, expected = mixed_records(260, hosts=("a", "b")), {}
    (folder / "next.jsonl").write_bytes(following := jsonl(records[180:]))
    for name, config in (CONFIGS | dict.fromkeys(CUTS, CONFIGS["auto"])).items():
        model, stem = new_model(config, group_by=["host"]), name.replace(" ", "_")
        output_of(model, jsonl(records[180 - CUTS.get(name, 180) : 180]))
        (folder / f"{stem}.yaml").write_bytes(document.dumps(model))
        last = parse_jsonl(output_of(model, following))[-1:-41:-8]
        expected[stem] = [[record["onad_score"], record["onad_p"]] for record in last]
    (folder / "scores.txt").write_text(yaml.safe_dump(expected, default_flow_style=None))


if __name__ == "__main__":
    main()
