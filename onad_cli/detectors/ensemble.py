import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec.structs import replace

from onad_cli.config.registry import DetectorChoice, TransformerChoice
from onad_cli.config.values import Names, Options, Value, doc, plain, sparse, validate
from onad_cli.core.batch import Batch, Column, numeric
from onad_cli.numerics import lanes
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.stages.chain import Chain, Surprised
from onad_cli.stages.detector import Attribution, Band, Detection, Detector, shares
from onad_cli.stages.stage import Context, Mode, StageOptions, TrainingSet

_THREADED_ROWS = 500
_DOUBT = 4.0
_SHARE_BESIDE_FLOORS = 0.7


class MemberOptions(Options, frozen=True, kw_only=True):
    detector: DetectorChoice
    columns: Names = Names()
    transformers: tuple[TransformerChoice, ...] = ()
    weight: Annotated[float, doc("", gt=0, le=1e6)] = 1.0


class Member(Value):
    """A detector alone, or `{detector: ..., columns: ..., transformers: ..., weight: ...}`."""

    def __init__(self, options: MemberOptions) -> None:
        self.options = options

    @classmethod
    def parse(cls, raw: Any) -> Self:
        if isinstance(raw, dict) and (len(raw) != 1 or "detector" in raw):
            return cls(validate(raw, MemberOptions))
        return cls(MemberOptions(detector=DetectorChoice.parse(raw)))

    def plain(self) -> Any:
        return plain(self.options)

    def sparse(self) -> Any:
        written = sparse(self.options)
        return written if len(written) > 1 else written["detector"]

    @classmethod
    def schema(cls) -> dict[str, Any]:
        full = {"type": "object", "required": ["detector"]}
        return {"title": "member", "anyOf": [DetectorChoice.schema(), full]}


@kernel
def _combine(surprise: Floats, weights: Floats, takes_max: bool, out: Floats) -> None:
    """`surprise` has a row for each member, and is multiplied by their weights."""
    for row in range(len(out)):
        total = highest = weight = 0.0
        for member in range(len(weights)):
            own = surprise[member, row] * weights[member]
            surprise[member, row] = 0.0 if math.isnan(own) else own
            if not math.isnan(own):
                total, highest, weight = total + own, max(highest, own), weight + weights[member]
        out[row] = (highest if takes_max else total / weight) if weight else math.nan


def _ceiling(member: Surprised) -> Floats:
    most, least = member.detection.most_surprise, member.detection.least_surprise
    if most is None:
        return np.full(len(member.surprise), np.inf)
    return most if least is None else np.fmax(most, least)


def _details(members: list[Surprised], row: int) -> dict[str, str]:
    each = (member.detection.details(row) for member in members if member.detection.details)
    return {field: words for details in each for field, words in details.items()}


def _chains(options: Any, columns: Sequence[Column], context: Context) -> Iterator[Chain]:
    for member in options.members:
        own, stages = member.options, list(member.options.transformers)
        if names := own.columns or options.columns:
            stages.insert(0, TransformerChoice.parse({"select": {"columns": list(names)}}))
        yield Chain(stages, own.detector, columns, context)


class Ensemble(Detector):
    """Several detectors, each with its own columns and transformers if wanted, on one scale.

    Each member's score is calibrated on its own past and counts as -log p, times its weight. With
    `max`, any member can raise an alarm; `mean` ranks better when they all see the same kind of
    anomaly; with `first`, any can raise an alarm, and the score is the first one's own. A poor
    member adds noise. It costs the sum of its members.
    """

    class Options(StageOptions, frozen=True, kw_only=True):
        members: Annotated[
            tuple[Member, ...],
            doc(
                "Detectors, or mappings of detector, columns, transformers and weight.",
                min_length=1,
                max_length=100,
            ),
        ]
        combine: Annotated[Literal["max", "mean", "first"], doc("How their scores are joined.")] = (
            "max"
        )

    takes = ("number", "category", "text", "tokens")
    fenced, explains, knows_rare_values = False, True, True

    @classmethod
    def resolve(cls, choice: Any, columns: Sequence[Column], context: Context) -> Any:
        """A member that is `auto` is stored as what it chose."""
        if not any(m.options.detector.name in ("auto", cls.name) for m in choice.options.members):
            return choice
        members = [
            Member(replace(member.options, detector=chain.detector_choice))
            for member, chain in zip(
                choice.options.members, _chains(choice.options, columns, context), strict=True
            )
        ]
        return DetectorChoice(cls, replace(choice.options, members=tuple(members)))

    def setup(self) -> None:
        chains = _chains(self.options, self.inputs, self.context)
        self.members = [self.adopt(str(number), chain) for number, chain in enumerate(chains, 1)]
        self._weights = np.array([member.options.weight for member in self.options.members])
        has_floors = any(chain.detector.calibrated_share < 1 for chain in self.members)
        if has_floors and self.options.combine != "mean":
            self.calibrated_share = _SHARE_BESIDE_FLOORS
        self.is_traceable = all(chain.is_traceable for chain in self.members)

    def sources(self) -> set[str]:
        stages = (
            stage for chain in self.members for stage in (*chain.transformers, chain.detector)
        )
        return {name for stage in stages for name in stage.sources()}

    def believe_counters(self, slots: Ints) -> None:
        for chain in self.members:
            chain.believe_counters(slots)

    def train(self, training: TrainingSet) -> None:
        for chain in self.members:
            chain.train(training)

    def finish(self, training: TrainingSet) -> None:
        for chain in self.members:
            chain.finish(training)

    def detect(self, batch: Batch, mode: Mode) -> Detection:
        jobs = [partial(chain.surprise, batch, mode) for chain in self.members]
        members = lanes.run(jobs) if len(batch) >= _THREADED_ROWS else [job() for job in jobs]
        surprise = np.array([each.surprise for each in members])
        score = evidence = self._joined(surprise)
        ceilings = [_ceiling(each) for each in members]
        if any(each.detection.most_surprise is not None for each in members):
            # What a member knows to be normal still ranks, but is no evidence.
            surprise = np.minimum([each.surprise for each in members], ceilings)
            evidence = self._joined(surprise)
        news = [m.detection.is_news for m in members if m.detection.is_news is not None]
        said = {
            "is_news": np.any(news, axis=0) if news else None,
            "details": partial(_details, members),
        }
        if self.options.combine == "mean":
            return Detection(batch, score, evidence, (members, surprise), **said)  # type: ignore[arg-type]
        if self.options.combine == "first":
            first = members[0].detection.score
            score = np.where(np.isnan(first), np.where(np.isnan(score), np.nan, 0.0), first)
        # The chance that any member gives so small a p is at most their number times it. With
        # some room for their errors, that holds whatever anomalies this score's past has held.
        least = evidence - math.log(len(members)) - _DOUBT
        for each, weight in zip(members, self._weights, strict=True):
            if each.detection.least_surprise is not None:
                least = np.fmax(least, weight * each.detection.least_surprise)
        most = np.max(self._weights[:, None] * ceilings, axis=0)
        return Detection(batch, score, evidence, (members, surprise), least, most, **said)  # type: ignore[arg-type]

    def _joined(self, surprise: Floats) -> Floats:
        joined = np.empty(surprise.shape[1])
        _combine(surprise, self._weights, self.options.combine != "mean", joined)
        return joined

    def band(self, detection: Detection) -> Band:
        """For each value, that of the first member with a band, or else with an expectation."""
        pairs = zip(self.members, detection.detail[0], strict=True)
        band, *others = (np.array(chain.band(each.detection)) for chain, each in pairs)
        for other in others:
            band = np.where(
                np.isnan(band[0]) | (np.isnan(band[1]) & ~np.isnan(other[1])), other, band
            )
        return Band(*band)

    def explain(self, detection: Detection, rows: Ints, oddness: Floats) -> Attribution:
        """Members share the blame by their surprise; the most surprised says what to expect."""
        members: list[Surprised]
        members, surprise = detection.detail
        say = shares(np.minimum(surprise[:, rows].T, 1e100) ** 2)
        blame = np.zeros(oddness.shape)
        expected = np.full((len(rows), len(numeric(self.inputs))), np.nan)
        strongest = np.zeros(expected.shape)
        for chain, each, weight in zip(self.members, members, say.T, strict=True):
            attribution = chain.explain(each.detection, rows, oddness)
            blame += shares(np.minimum(attribution.blame, 1e300)) * weight[:, None]
            knows_better = (weight[:, None] >= strongest) & np.isfinite(attribution.expected)
            expected = np.where(knows_better, attribution.expected, expected)
            strongest = np.where(knows_better, weight[:, None], strongest)
        return Attribution(blame, expected)
