"""Fixed bounds on a dump's AUC, risk and coverage, which need no baseline."""

from collections.abc import Iterator
from dataclasses import dataclass

from spscore.calibration.dumps import require_labelled
from spscore.errors import InputError
from spscore.gate.verdict import BoundCheck
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.summary import answered, measure_part
from spscore.store.dump import Dump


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

    def check(self, name: str, dump: Dump) -> Iterator[BoundCheck]:
        """Check the set called `name` against each bound that was given."""
        run = dump.provenance
        if (limit := self.max_auc) is not None:
            for method, auc in measure_part(require_labelled(dump), MeasureOptions(run.auc_rule, run.loss)).auc.items():
                yield BoundCheck(set=name, method=method, bound="max_auc", limit=limit, value=auc, passed=auc <= limit)
        for bound, limit in (("max_risk", self.max_risk), ("min_coverage", self.min_coverage)):
            if limit is None:
                continue
            if (given := answered(require_labelled(dump) if bound == "max_risk" else dump, run.loss)) is None:
                raise InputError(
                    f"{dump.name}: has no abstain column for --{bound.replace('_', '-')} to judge.\n"
                    "Store a threshold with `spscore calibrate HELDOUT --target-risk R`, then score again."
                )
            value = given.risk if bound == "max_risk" else given.coverage
            passed = value is not None and (value <= limit if bound == "max_risk" else value >= limit)
            yield BoundCheck(set=name, method=given.method, bound=bound, limit=limit, value=value, passed=passed)
