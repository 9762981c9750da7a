"""The manual is true: its examples run, its reference is current, and its links lead somewhere."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from harness import ROOT, SAMPLES, environment, onad

from onad_cli.commands.app import COMMANDS
from onad_cli.config.load import parse_config, shipped_configs
from onad_cli.config.yaml_text import load_yaml

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


@every_page
def test_examples_run_and_print_what_they_show(page, tmp_path):
    """`console` and `python` blocks run in order. `...` in shown output stands for any text."""
    (tmp_path / "sample_data").symlink_to(SAMPLES)
    env = environment()
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    for language, text in blocks(page, "console", "python", "yaml"):
        if language == "yaml":
            parse_config(load_yaml(text.encode()))
            (tmp_path / "onad.yaml").write_text(text)
        elif language == "python":
            (tmp_path / "example.py").write_text(text)
            subprocess.run([sys.executable, "example.py"], cwd=tmp_path, env=env, check=True)
        for example in (
            re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else []
        ):
            command, _, shown = example.replace("\\\n", "").partition("\n")
            printed = subprocess.check_output(
                ["bash", "-c", command], cwd=tmp_path, env=env, text=True
            )
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
            assert re.fullmatch(pattern, " ".join(printed.split())), printed


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_reference_is_current():
    for name, page in runpy.run_path(str(ROOT / "docs/make_reference.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == page(), "run docs/make_reference.py"


@pytest.mark.parametrize(
    "command",
    [
        *(c for c in COMMANDS if c != "state"),
        *(f"state {c}" for c in ("show", "forget", "export", "import", "diff")),
    ],
)
def test_each_command_has_an_example_and_a_place_in_the_manual(command):
    assert "Example: onad" in onad(*command.split(), "--help").out
    assert any(f"onad {command}" in page.read_text() for page in PAGES)


def test_version_and_completion():
    assert re.fullmatch(r"onad \d+\.\d+\.\d+\n", onad("--version").out)
    env = {"_ONAD_COMPLETE": "complete_bash", "COMP_WORDS": "onad thr", "COMP_CWORD": "1"}
    assert onad(env=env).out.split() == ["threshold"]


def test_the_schema_takes_the_shipped_configs_and_refuses_typos():
    schema = json.loads(onad("stages", "--schema").out)
    for path in shipped_configs().values():
        jsonschema.validate(yaml.safe_load(path.read_text().replace("1e15", "9")), schema)
    for config in ({"detector": {"knn": {"kk": 1}}}, {"detector": "gausian"}, {"inpt": {}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(config, schema)
