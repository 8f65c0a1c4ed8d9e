"""What a run is asked to record, and the step that its caller may apply to each chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from spscore.store.bundle import Bundle
from spscore.store.dump import SPREAD, Dump

Classifier = Callable[[Sequence[Sequence[str]]], pa.Array]
"""A loaded second model. It takes rows of one or two texts, and returns each row's logits."""


@dataclass(frozen=True)
class SecondModel:
    """A text classifier that runs beside the main model, on the same device."""

    bundle: Bundle
    precision: str = "fp32"


@dataclass(frozen=True)
class ChunkStep:
    """Work to do on each chunk as soon as it is scored, before it goes into the journal."""

    key: str
    """Changes whenever the step's output would, so that a run never resumes from another step's chunks."""
    apply: Callable[[Dump, Sequence[Classifier]], Dump]
    """Takes the chunk's dump and the loaded `models`. It is pickled for Ray workers, and called from threads."""
    models: tuple[SecondModel, ...] = ()
    """The run ships these to its workers, and loads them before the first row."""
    methods: tuple[str, ...] = ()
    """The methods whose confidences it adds."""


@dataclass(frozen=True)
class Recording:
    """What a run records in addition to the dropout-free logits."""

    passes: int = 0
    """The number of dropout passes per row."""
    states: bool = False
    texts: bool = False
    """Whether each chunk's dump gets the column `TEXTS`."""
    step: ChunkStep | None = None
    sampled_answers: int = 0
    """The number of answers to sample for each row."""
    spread: bool = False
    """Whether each row gets a backward pass, and the column `SPREAD`."""
    temporary: tuple[str, ...] = ()
    """The columns that are recorded only for the estimators to read, and that no output has."""

    @property
    def is_random(self) -> bool:
        """Whether --samples and --seed bear on what is recorded."""
        return self.passes + self.sampled_answers > 0

    @property
    def further_columns(self) -> tuple[str, ...]:
        """The columns that the dropout-free pass gives only on request."""
        return tuple(name for name, wanted in (("hidden", self.states), (SPREAD, self.spread)) if wanted)

    @property
    def methods(self) -> tuple[str, ...]:
        """The methods whose confidences the run itself adds."""
        return self.step.methods if self.step else ()

    @property
    def second_models(self) -> tuple[SecondModel, ...]:
        return self.step.models if self.step else ()
