"""Models in the file format of Magnifier, the Ruby library."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import replace

from onad_cli.config.load import Request
from onad_cli.config.values import InvalidError, Names, doc, validate
from onad_cli.config.yaml_text import YamlError, dump_yaml, load_yaml
from onad_cli.core.batch import Batch
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.limits import COLUMNS, WARM_UP
from onad_cli.engine.pipeline import Pipeline
from onad_cli.numerics.hashing import seeded_normal
from onad_cli.stages.calibration import Scores
from onad_cli.stages.stage import FROZEN
from onad_cli.state.model import Model

_DRAWN_VALUES = 2_000_000
_DRAWN_ROWS = 20_000


class _File(msgspec.Struct):
    mu_vector: Annotated[
        list[Annotated[float, doc("", ge=-1e100, le=1e100)]],
        doc("", min_length=1, max_length=COLUMNS),
    ]
    sigma_squared_vector: list[Annotated[float, doc("", ge=0, le=1e200)]]
    threshold: Annotated[float, doc("", ge=0, le=1e308)]
    f1_score: float | None = None
    features_count: int | None = None
    training_set_size: Annotated[int, doc("", ge=0, le=2**53)] | None = None


def from_magnifier(text: bytes, source: str, features: Sequence[str]) -> Model:
    try:
        raw = load_yaml(text)
        # Ruby writes symbols as `:mu_vector:`.
        raw = (
            {key.lstrip(":"): value for key, value in raw.items()} if isinstance(raw, dict) else raw
        )
        file = validate(raw, _File)
    except YamlError as error:
        raise OnadError(f"{source}, {error}") from None
    except InvalidError as error:
        problem = f"{'.'.join(error.path[:1])} {error.problem}".strip()
        raise OnadError(f"{source} is not a whole Magnifier model: {problem}") from None
    width = len(file.mu_vector)
    if {len(file.sigma_squared_vector), file.features_count or width} != {width}:
        raise OnadError(f"{source}: its vectors and features_count differ in length")
    if features and (len(features) != width or len(set(features)) != width):
        raise UsageError(f"the model has {width} features: give --features {width} different names")
    flags = {"features": list(features)} if features else {}
    model = Model.new(Request.named("magnifier", flags))
    names = Names(features or map(str, range(1, width + 1)))
    # No density is below 0, and no score above 1e308.
    rule = {"density": file.threshold} if file.threshold else {"density": None, "score": 1e308}
    model.config = replace(
        model.config,
        input=replace(model.config.input, features=names),
        threshold=replace(model.config.threshold, **rule),
    )
    pipeline = model.pipeline = Pipeline(model.config)
    normals, records = pipeline.chain.detector.model, max(file.training_set_size or 0, 2)
    normals.count[0], normals.mean[0] = records, file.mu_vector
    normals.variance[0] = file.sigma_squared_vector
    pipeline.warm_up.records[0] = records + WARM_UP
    model.counters.records = file.training_set_size or 0
    model.tuning = {"f1": file.f1_score} if file.f1_score else {}
    _calibrate(pipeline)
    return model


def _calibrate(pipeline: Pipeline) -> None:
    """The file has no past scores, so `onad_p` comes from rows drawn from the model itself."""
    chain, width = pipeline.chain, len(pipeline.columns)
    normals = chain.detector.model
    draws = seeded_normal(0, min(_DRAWN_ROWS, _DRAWN_VALUES // width), width)
    batch = Batch.of(normals.mean[0] + draws * np.sqrt(normals.variance[0]))
    fence = chain.detector.fence
    assert fence
    fence.bound(batch.slot, batch.values, batch.active, fitting=True)
    evidence, nothing = chain.detector.detect(batch, FROZEN).evidence, np.empty(0)
    chain.calibration.probabilities(
        Scores(batch.slot, evidence, batch.active, batch.active, nothing, nothing)
    )
    chain.calibration.settle(batch.slot[:1])


def to_magnifier(model: Model) -> bytes:
    pipeline, config = model.pipeline, model.config
    if (
        not pipeline
        or config.transformers
        or config.input.group_by
        or config.detector.name != "gaussian"
    ):
        problem = "Magnifier's format holds one trained gaussian, with no transformers and no keys"
        raise UsageError(f"{problem}: fit with -c magnifier")
    cut = config.threshold.cut
    if cut is None or cut < -700:
        raise UsageError(
            "Magnifier's threshold is a density: set one with `onad threshold --write`"
        )
    normals = pipeline.chain.detector.model
    content: dict[str, Any] = {
        "mu_vector": normals.mean[0].tolist(),
        "sigma_squared_vector": normals.variance[0].tolist(),
        "threshold": config.threshold.density or math.exp(-cut),
        "f1_score": float(model.tuning.get("f1", 0.0)),
        "features_count": normals.mean.shape[1],
        "training_set_size": int(normals.count[0].max()),
        "training_set": [],
    }
    return dump_yaml(content).encode()
