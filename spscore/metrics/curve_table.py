"""A dump's risk-coverage curve, as a table with a row for each threshold."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spscore.errors import InputError, listed, quoted
from spscore.metrics.curve import Ranking
from spscore.metrics.summary import confidence_of
from spscore.store.dump import REFERENCE, Dump


def require_methods(dump: Dump, methods: Sequence[object]) -> None:
    for method in methods:
        if method not in dump.methods:
            raise InputError(f"{dump.name}: has no method {quoted(method)}. Its methods are: {listed(dump.methods)}.")


def default_method(dump: Dump) -> str:
    """Return the deployed method, or else the only one, or else MaxProb."""
    rule = dump.provenance.threshold
    if rule and rule.method in dump.methods:
        return rule.method
    if len(dump.methods) > 1 and REFERENCE not in dump.methods:
        raise InputError(f"{dump.name}: has several methods. Name one of: {listed(dump.methods)}.")
    return REFERENCE if REFERENCE in dump.methods else dump.methods[0]


def curve_table(dump: Dump, method: str | None) -> pa.Table:
    """The curve is that of the labelled rows. If there are none, it is that of all rows, and its risks are null."""
    if not len(dump):
        raise InputError(f"{dump.name}: has no rows, so it has no curve.")
    method = default_method(dump) if method is None else method
    require_methods(dump, [method])
    is_labelled = dump.labelled.any()
    rows = dump.labelled if is_labelled else slice(None)
    ranking = Ranking.of(confidence_of(dump, method)[rows])
    curve = ranking.curve(dump.losses(dump.provenance.loss)[rows] if is_labelled else np.zeros(len(dump)))
    risk = curve.covered_loss / curve.covered if is_labelled else pa.nulls(len(curve.sizes), pa.float64())
    return pa.table({"threshold": ranking.thresholds, "coverage": curve.covered / curve.rows, "risk": risk})
