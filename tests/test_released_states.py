"""State saved by any release opens whole, and goes on to give the scores that it gave then."""

import numpy as np
import pytest
import yaml
from harness import output_of, parse_jsonl
from state_fixtures import FOLDER

from onad_cli.config.registry import DETECTORS, TRANSFORMERS
from onad_cli.state.store import read_model

STATES = sorted(FOLDER.glob("format_*/*.yaml"))


@pytest.mark.parametrize("path", STATES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_scores_that_follow(path):
    expected = yaml.safe_load(path.with_name("scores.txt").read_text())[path.stem]
    out = parse_jsonl(output_of(read_model(path), path.with_name("next.jsonl").read_bytes()))
    found = [[record["onad_score"], record["onad_p"]] for record in out[-1:-41:-8]]
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=1e-5)


def test_every_stage_has_a_fixture():
    assert {path.stem for path in STATES} >= {*TRANSFORMERS, *DETECTORS}
