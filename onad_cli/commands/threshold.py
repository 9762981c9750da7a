import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec.structs import replace

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.commands.terminal import Terminal
from onad_cli.core.errors import UsageError, suggest
from onad_cli.evaluation.labels import Truth
from onad_cli.evaluation.metrics import Ranking
from onad_cli.evaluation.search import (
    OBJECTIVES,
    Objective,
    contiguous_blocks,
    cut_for_share,
)
from onad_cli.evaluation.threshold import LabelledScores, search_result
from onad_cli.report.tables import print_json
from onad_cli.report.threshold_view import show_threshold
from onad_cli.run.inputs import Inputs
from onad_cli.run.resolver import with_census
from onad_cli.state.store import Store, read_only_model

_GOAL = "Objective"


def _amount(text: str, *names: str, most: float = 1e100) -> Any:
    return option(text, _GOAL, *names, min=0, max=most, metavar="NUMBER")


@dataclass
class Goal:
    objective: Annotated[str | None, option("f1 (default), fbeta, mcc, cost or recall.", _GOAL)] = (
        None
    )
    beta: Annotated[float | None, _amount("fbeta: the weight of recall against precision.")] = None
    miss_cost: Annotated[float | None, _amount("cost: of each missed anomaly.")] = None
    false_alarm_cost: Annotated[float | None, _amount("cost: of each false alarm.")] = None
    max_false_alarm_rate: Annotated[
        float | None, _amount("recall: flag at most this share of normal records.", most=1)
    ] = None
    min_precision: Annotated[
        float | None, _amount("recall: keep at least this precision.", most=1)
    ] = None
    rate: Annotated[float | None, _amount("With no labels: flag this share.", most=1)] = None

    def chosen(self) -> Objective:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if any(value != value for value in given.values()):
            raise UsageError("an objective's numbers cannot be nan")
        if "rate" in given and len(given) > 1:
            raise UsageError("--rate goes with no other objective")
        asked = given.pop("objective", None)
        if asked is not None and asked not in OBJECTIVES:
            raise UsageError(f"unknown --objective '{asked}' {suggest(asked, OBJECTIVES)}")
        limits = given.keys() & {"max_false_alarm_rate", "min_precision"}
        implied = {
            "fbeta" if name == "beta" else "cost" for name in given.keys() - limits - {"rate"}
        }
        if len(names := implied | ({asked} if asked else set())) > 1:
            raise UsageError(f"choose one objective, not {' and '.join(sorted(names))}")
        name = names.pop() if names else "recall" if limits else "f1"
        if name == "recall" and not limits:
            raise UsageError("recall needs a limit: --max-false-alarm-rate or --min-precision")
        given.pop("rate", None)
        return Objective(name, **given)


@with_option_groups
def threshold(
    *,
    files: options.Files = None,
    state: options.StatePath = None,
    config: options.ConfigName = None,
    write: Annotated[bool, option("Store the threshold in the state.", None, "--write")] = False,
    windows: options.Windows = None,
    prefix: options.Prefix = "onad_",
    wait: options.Wait = 0.0,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
    goal: Goal,
    flags: InputFlags,
) -> int:
    """Choose the best threshold, from a model and labelled records or from scored records.

    Example: onad threshold validation.csv --state model.yaml --label is_fraud --write
    """
    objective, request = goal.chosen(), flags.request(config)
    if write and not state:
        raise UsageError("--write needs the --state to write to")
    with ExitStack() as stack:
        store = stack.enter_context(Store(state, wait)) if state and write else None
        model = read_only_model(state, request)
        settings = model.config.input
        truth = Truth(model.config, windows) if goal.rate is None else None
        terminal = stack.enter_context(Terminal(quiet))
        inputs = Inputs(files, settings, terminal)
        found = LabelledScores(model, prefix + "score", truth, terminal.say)
        census, events = with_census(inputs.reported_events(found.prepare), settings)
        if truth:
            truth.find_time(census)
        for event in events:
            found.feed(event)
        terminal.close()
        score, label = found.drain()
        if not len(score):
            terminal.say("no records, so no threshold")
            return inputs.bad.status
        usable = ~(np.isnan(score) | np.isnan(label))
        score, label = (score, label) if usable.all() else (score[usable], label[usable])
        ranking = None
        if truth:
            truth.check_classes(label)
            blocks = contiguous_blocks(score, label == 1)
            ranking = Ranking.joined(blocks)
            result = search_result(blocks, ranking, objective)
        elif len(score):
            result = {"objective": "rate", "threshold": cut_for_share(score, goal.rate or 0.0)}
        else:
            raise UsageError("no record has a score")
        cut = result["threshold"]
        if model.pipeline and model.config.detector.name == "gaussian" and abs(cut) < 700:
            result["density"] = math.exp(-cut)
        result |= {"records": len(score), "flagged": int((score > cut).sum())}
        result["skipped"] = len(usable) - len(score)
        if store and inputs.is_whole:
            # Scoring has moved this copy's counters and recent history.
            model = read_only_model(state, request)
            rule = replace(model.config.threshold, score=cut, density=None, false_alarm_rate=None)
            kept = ("objective", "records", "precision", "recall", "f1")
            model.set_threshold(rule, {name: result[name] for name in kept if name in result})
            store.save(model)
    if as_json:
        print_json(result)
    else:
        show_threshold(result, ranking)
    return inputs.bad.status
