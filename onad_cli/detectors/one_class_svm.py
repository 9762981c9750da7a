import math
from typing import Annotated, Literal, NamedTuple

import numpy as np

from onad_cli.config.values import doc
from onad_cli.detectors.gaussian import Memory
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.hashing import seeded_normal, seeded_uniform
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import amounts, floats
from onad_cli.numerics.moments import deviation, learn_moments, moment_arrays, offset, softened
from onad_cli.numerics.vectors import add_scaled, copy, dot
from onad_cli.stages.detector import Detector, DetectorOptions, Out
from onad_cli.stages.options import Seed
from onad_cli.stages.stage import Rows

_USUAL = 3.0
_BEYOND = 0.1


class OneClassSvmState(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    weights: Floats
    margin: Floats
    steps: Floats
    frequencies: Floats
    """In turns, a row for each column. Empty for the linear kernel."""
    phases: Floats
    nu: float
    memory: float
    features: Floats


@helper
def _map(
    m: OneClassSvmState, slot: int, values: Floats, out: Out, row: int, explain: bool
) -> float:
    """Fill `features`. Returns how far beyond the usual range the row is; NaN for no values."""
    features, beyond, present = m.features, 0.0, False
    copy(m.phases, features)
    for column in range(len(values)):
        mean, z = m.mean[slot, column], 0.0
        if m.count[slot, column] > 1 and not math.isnan(values[column]):
            z = softened(
                offset(values[column], mean) / deviation(m.variance[slot, column], mean), 100
            )
            beyond, present = beyond + max(abs(z) - _USUAL, 0.0) ** 2, True
        if explain:
            out.blame[row, column], out.expected[row, column] = z * z, mean
        if len(m.phases):
            add_scaled(features, m.frequencies[column], z)
        else:
            features[column] = max(1.0 - abs(z) / (2 * _USUAL), 0.0) / math.sqrt(len(values))
    scale = math.sqrt(2 / len(features))
    for index in range(len(m.phases)):
        # The cosine's series to within 2e-4, which unlike the library's can be vectorised.
        x = (2 * math.pi * (features[index] - np.floor(features[index] + 0.5))) ** 2
        series = 1 - x / 56 * (1 - x / 90 * (1 - x / 132))
        features[index] = scale * (1 - x / 2 * (1 - x / 12 * (1 - x / 30 * series)))
    return beyond if present else math.nan


@kernel
def _run(m: OneClassSvmState, rows: Rows, out: Out) -> None:
    memory = math.inf if rows.fitting else m.memory
    for row in range(len(rows.slot)):
        slot, weights = rows.slot[row], m.weights[rows.slot[row]]
        beyond = _map(m, slot, rows.values[row], out, row, True)
        inside = dot(weights, m.features)
        out.score[row] = m.margin[slot] - inside + _BEYOND * beyond if m.steps[slot] else math.nan
        if not rows.learn[row]:
            continue
        if beyond > 0:
            _map(m, slot, rows.bounded[row], out, row, False)
            inside = dot(weights, m.features)
        if not math.isnan(beyond):
            # Stochastic gradient steps on |w|^2 / 2 - margin + mean(hinge loss) / nu.
            m.steps[slot] += 1
            rate = max(1.0 / (m.steps[slot] + 1.0 / m.nu), 1.0 / memory)
            pull = (inside <= m.margin[slot]) / m.nu
            for index in range(len(weights)):
                weights[index] += rate * (pull * m.features[index] - weights[index])
            m.margin[slot] += rate * (1.0 - pull) * max(m.margin[slot], 0.1)
        learn_moments(m, slot, rows.bounded, row, memory)


class OneClassSvm(Detector):
    """How far a record lies outside a boundary around most of the data (Scholkopf et al. 2001).

    With `rbf`, the boundary is linear in random Fourier features (Rahimi and Recht 2007) and can
    take any smooth shape; it is sensitive to `gamma`. With `linear`, it is linear in each column's
    distance from its mean: cheap, but blind to relations. It learns by gradient steps. A record
    costs columns x n_features, or only the columns if linear.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        kernel: Annotated[Literal["rbf", "linear"], doc("The shape of the boundary.")] = "rbf"
        nu: Annotated[float, doc("The share of records left outside.", ge=1e-3, le=0.99)] = 0.5
        gamma: Annotated[
            Annotated[float, doc("", gt=0, le=1e6)] | None,
            doc("The kernel's sharpness, on standardised columns. Default: 0.25 / columns."),
        ] = None
        n_features: Annotated[int, doc("Random Fourier features.", ge=1, le=10_000)] = 256
        memory: Memory = 10_000
        seed: Seed = 0

    explains = True
    kernel = _run

    def prepare(self) -> None:
        options = self.options
        count = options.n_features * (options.kernel == "rbf")
        frequencies = self.scratch(self.width, count)
        frequencies += seeded_normal(options.seed, self.width, count) / (2 * math.pi)
        self.memory = options.memory
        self.declare(
            OneClassSvmState,
            **moment_arrays(self.width),
            weights=floats(count or self.width),
            margin=floats(),
            steps=amounts(),
            frequencies=frequencies * math.sqrt(2 * (options.gamma or 0.25 / self.width)),
            phases=seeded_uniform(options.seed + 1, count),
            nu=options.nu,
            memory=float(max(options.memory, 1 / options.nu)),
            features=np.zeros(count or self.width),
        )
