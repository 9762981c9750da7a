"""Every stage by name. A stage's module is imported only when the stage is asked for."""

import functools
from importlib import import_module
from typing import Any, ClassVar, Self

from onad_cli.config.values import InvalidError, Value, plain, sparse, validate
from onad_cli.core.errors import suggest

StageClass = Any
"""A subclass of `Stage`. Stages import this package, so it knows them only by name."""

# The stage `a_b` is the class `AB` in the module `a_b`.
TRANSFORMERS = (
    *("standard_scaler", "ew_scaler", "robust_scaler", "minmax_scaler", "clip", "log"),
    *("select", "impute", "variance_threshold", "select_k_best"),
    *("incremental_pca", "random_projection"),
    *("one_hot", "frequency_encoder", "target_encoder"),
    *("lag", "diff", "rate", "rolling", "ewma", "calendar", "derivatives", "joint_power"),
    *("tokenize", "bag_of_words", "tfidf", "feature_hasher", "text_vectorizer", "extract"),
)
DETECTORS = (
    *("gaussian", "mahalanobis", "pca_residual", "moving", "control_chart"),
    *("knn", "lof", "inne"),
    *("isolation_forest", "half_space_trees", "random_cut_forest", "loda"),
    *("one_class_svm", "crowd", "rarity", "novelty", "seasonal", "forecast", "ensemble", "auto"),
)
BUILT_IN: dict[str, tuple[str, ...]] = {"transformers": TRANSFORMERS, "detectors": DETECTORS}


@functools.cache
def _plugins(family: str) -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"onad.{family}")}


def stage_names(family: str) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN[family], *sorted(_plugins(family))]))


def stage_class(family: str, name: str) -> StageClass | None:
    found: Any
    if name in BUILT_IN[family]:
        module = import_module(f"onad_cli.{family}.{name}")
        found = getattr(module, name.title().replace("_", ""))
    elif name in _plugins(family):
        found = _plugins(family)[name].load()
    else:
        return None
    found.name = name
    return found


class Choice(Value):
    """A stage as a config names it: `name`, or `name: {options}`."""

    family: ClassVar[str]

    def __init__(self, stage: StageClass, options: Any) -> None:
        self.stage, self.options = stage, options

    @property
    def name(self) -> str:
        return str(self.stage.name)

    @classmethod
    def parse(cls, raw: Any) -> Self:
        if isinstance(raw, str):
            raw = {raw: None}
        if not isinstance(raw, dict) or len(raw) != 1:
            raise ValueError("Expected one stage: its name, or `name: {option: value}`")
        ((name, options),) = raw.items()
        stage = stage_class(cls.family, name)
        if stage is None:
            hint = suggest(name, stage_names(cls.family), cls.family)
            raise InvalidError(f"'{name}' is not among the {cls.family} {hint}", ())
        try:
            return cls(stage, validate({} if options is None else options, stage.Options))
        except InvalidError as error:
            raise InvalidError(error.problem, (name, *error.path)) from None

    def plain(self) -> dict[str, Any]:
        return {self.name: plain(self.options)}

    def sparse(self) -> Any:
        options = sparse(self.options)
        return {self.name: options} if options else self.name

    def __reduce__(self) -> tuple[object, ...]:
        return self.parse, (self.plain(),)

    @classmethod
    def schema(cls) -> dict[str, Any]:
        return {"$ref": f"#/$defs/{cls.family}"}


class TransformerChoice(Choice):
    family = "transformers"


class DetectorChoice(Choice):
    family = "detectors"
