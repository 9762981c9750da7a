import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

import numpy as np
from msgspec.structs import replace

from onad_cli.commands import options
from onad_cli.commands.options import InputFlags, option, with_option_groups
from onad_cli.core.errors import UsageError, suggest
from onad_cli.evaluation.labels import Truth
from onad_cli.evaluation.metrics import Confusion, Ranking
from onad_cli.evaluation.search import (
    OBJECTIVES,
    Objective,
    best_cut,
    contiguous_blocks,
    cross_validated,
    cut_for_share,
)
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Floats
from onad_cli.report.tables import print_json
from onad_cli.report.threshold_view import show_threshold
from onad_cli.run.inputs import Intake, read_only_model
from onad_cli.run.loop import Purpose, Stream
from onad_cli.state.model import Model
from onad_cli.state.store import Store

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
        truth = Truth(settings, windows) if goal.rate is None else None
        intake = stack.enter_context(Intake(files, settings, quiet))
        scores, labels = [np.zeros(0)], [np.zeros(0)]
        for records, their_scores in _scored(intake, model, prefix + "score"):
            scores.append(their_scores)
            labels.append(truth.labels(records) if truth else np.zeros(len(records)))
        intake.terminal.close()
        score, label = np.concatenate(scores), np.concatenate(labels)
        del scores, labels
        if not len(score):
            intake.terminal.say("no records, so no threshold")
            return intake.status
        usable = ~(np.isnan(score) | np.isnan(label))
        score, label = (score, label) if usable.all() else (score[usable], label[usable])
        ranking = None
        if truth:
            truth.check_classes(label)
            blocks = contiguous_blocks(score, label == 1)
            ranking = Ranking.joined(blocks)
            result = _search(blocks, ranking, objective)
        elif len(score):
            result = {"objective": "rate", "threshold": cut_for_share(score, goal.rate or 0.0)}
        else:
            raise UsageError("no record has a score")
        cut = result["threshold"]
        if model.pipeline and model.config.detector.name == "gaussian" and abs(cut) < 700:
            result["density"] = math.exp(-cut)
        result |= {"records": len(score), "flagged": int((score > cut).sum())}
        result["skipped"] = len(usable) - len(score)
        if store and intake.is_whole:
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
    return intake.status


def _scored(intake: Intake, model: Model, field: str) -> Iterator[tuple[Records, Floats]]:
    """The records' own scores if they have some; else those of the frozen model."""
    stream = Stream(model, intake.terminal.say, Purpose(frozen=True)) if model.pipeline else None

    def prepare(records: Records) -> None:
        if field in records.fields:
            records.decoded = records.numbers([field])[0][:, 0]
        elif stream:
            stream.prepare(records)

    blocks = filter(len, intake.each(prepare))
    if (first := next(blocks, None)) is None:
        return
    blocks = filter(len, chain([first], blocks))
    if field in first.fields:
        for records in blocks:
            has_scores = field in records.fields
            yield records, records.decoded if has_scores else np.full(len(records), np.nan)
    elif stream:
        for records, results in stream.run(blocks):
            yield records, results.score
    else:
        raise UsageError(f"the records have no {field}: give a trained --state, or scored records")


def _search(blocks: list[Ranking], ranking: Ranking, objective: Objective) -> dict[str, Any]:
    cut = best_cut(ranking, objective)
    best, everything = ranking.above(cut), ranking.above(-math.inf)

    def figures(counts: Confusion) -> dict[str, Any]:
        return {"value": float(objective.value(counts))} | counts.figures()

    warning = None
    if not best.caught:
        warning = "No threshold helps: the best is to flag nothing."
    elif objective.merit(best) <= objective.merit(everything):
        warning = "The best threshold is no better than flagging everything."
    unseen = cross_validated(blocks, objective)
    if not warning and objective.merit(unseen) <= objective.merit(everything) > -math.inf:
        warning = "On records it was not chosen on, it is no better than flagging everything."
    return {
        "objective": objective.name,
        "threshold": cut,
        **figures(best),
        "cross_validated": figures(unseen),
        "flag_everything": figures(everything),
        "warning": warning,
    }
