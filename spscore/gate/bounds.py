"""Fixed bounds on a dump's AUC, risk and coverage, which need no baseline."""

from collections.abc import Iterator
from dataclasses import dataclass

from spscore.errors import InputError
from spscore.gate.outcomes import fitted_on, outcome_of, passes
from spscore.gate.verdict import BoundCheck
from spscore.metrics.decisions import Decisions
from spscore.metrics.figures import measure_part
from spscore.metrics.measures import MeasureOptions
from spscore.store.conditions import calibrate_command
from spscore.store.dump import Dump, Provenance, require_labelled


@dataclass(frozen=True)
class Bounds:
    max_auc: float | None
    max_risk: float | None
    min_coverage: float | None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            most, unit = (100, "points") if name == "max_auc" else (1, "a share")
            if limit is not None and not 0 <= limit <= most:
                raise InputError(f"--{name.replace('_', '-')} is {unit} from 0 to {most}, not {limit}.")

    def __bool__(self) -> bool:
        return any(limit is not None for limit in vars(self).values())

    def check(self, name: str, dump: Dump, strict: bool) -> Iterator[BoundCheck]:
        """Check the set called `name` against each bound that was given."""
        for method, bound, limit, value in self._measured(dump):
            is_within = value is not None and (value >= limit if bound == "min_coverage" else value <= limit)
            outcome = outcome_of(dump, method, failed=not is_within)
            yield BoundCheck(
                set=name,
                method=method,
                bound=bound,
                limit=limit,
                value=value,
                passed=passes(outcome, strict),
                outcome=outcome,
                fitted_on=fitted_on(dump, method),
            )

    def _measured(self, dump: Dump) -> Iterator[tuple[str | None, str, float, float | None]]:
        """Yield each check's method, bound, limit and measured value."""
        run = dump.provenance
        if self.max_auc is not None:
            for method, auc in measure_part(require_labelled(dump), MeasureOptions(run.auc_rule, run.loss)).auc.items():
                yield method, "max_auc", self.max_auc, auc
        for bound, limit in (("max_risk", self.max_risk), ("min_coverage", self.min_coverage)):
            if limit is None:
                continue
            if (
                given := Decisions(require_labelled(dump) if bound == "max_risk" else dump, run.loss).answered()
            ) is None:
                raise InputError(
                    f"{dump.name}: has no abstain column for --{bound.replace('_', '-')} to judge.\n{_remedy(run)}"
                )
            yield given.method, bound, limit, given.risk if bound == "max_risk" else given.coverage


def _remedy(run: Provenance) -> str:
    if run.scored_by is None:
        return "Add a column named abstain, which is true for the rows that are not answered, or give --threshold T."
    command = calibrate_command(run.scored_by.model, run.conditions, target="--target-risk R")
    return f"Store a threshold: {command}\nThen score the file again, without --method."
