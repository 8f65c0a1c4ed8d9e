"""What `calibrate` did, as plain text."""

from spscore.errors import counted, printable
from spscore.metrics.calibrated import Calibrated
from spscore.metrics.formatting import NONE, percent, share
from spscore.metrics.operating_point import OperatingPoint
from spscore.metrics.result_text import table


def calibrated_text(done: Calibrated) -> str:
    lines = [f"held out: {counted(done.labelled, 'labelled row')} with {counted(done.mistakes, 'mistake')}"]
    if done.fitted:
        lines += [f"fitted {', '.join(done.fitted)} on {counted(done.fitted_rows, 'row')}"]
    if done.thresholds:
        best = done.thresholds[0]
        rows = [_row(point, done) for point in done.thresholds]
        lines += ["", *table([["method", "threshold", f"coverage of {best.rows:,}", "risk", ""], *rows]), ""]
        if best.design_effect >= 1.1:
            lines += [f"rows that share a text err together, so every {best.design_effect:.2g} rows counted as one"]
        lines += _promise(done, best) if done.met else _advice(done, best)
    return "\n".join([*lines, f"stored in {done.model}" if done.model else "nothing was stored"])


def _row(point: OperatingPoint, done: Calibrated) -> list[str]:
    if done.target_risk is None:
        status = "" if point.met else "short of the target"
    else:
        status = (
            "guaranteed" if point.met else "unguaranteed" if point.threshold is not None else "none meets the target"
        )
    threshold = NONE if point.threshold is None else f"{point.threshold:.6g}"
    return [point.method, threshold, percent(point.coverage), percent(point.risk, digits=2), status]


def _promise(done: Calibrated, best: OperatingPoint) -> list[str]:
    verb = "deployed" if done.model else "use"
    lines = [f"{verb} {printable(best.method)}: answer where its confidence is at least {best.threshold!r}"]
    if best.risk_bound is not None:
        bound = share(best.risk_bound) if done.target_risk else percent(best.risk_bound, digits=2)
        lines += [f"with probability {share(1 - done.delta)}, the risk on data like this is at most {bound}"]
    return lines


def _advice(done: Calibrated, best: OperatingPoint) -> list[str]:
    if done.target_risk is None:
        return [f"the model gives an answer for only {percent(best.coverage)} of the rows; lower --target-coverage"]
    target = f"the risk under {share(done.target_risk)} with probability {share(1 - done.delta)}"
    lines = [f"no threshold keeps {target}. What would help:"]
    if best.rows_needed is None:
        lines += ["  more labelled rows, or a better model: even the most confident of these do not show so low a risk"]
    else:
        lines += [
            f"  more labelled rows: roughly {best.rows_needed:,} instead of {best.rows:,} to choose the threshold on"
        ]
    if best.groups < best.rows:
        lines += [
            f"  new rows must be in new groups: these make {counted(best.groups, 'group')}, and the test counts groups"
        ]
    if reachable := [point.reachable_risk for point in done.thresholds if point.reachable_risk]:
        lines += [f"  a higher target: these rows would support --target-risk {min(reachable):g}"]
    if len(done.thresholds) > 1 or best.rows < done.labelled:
        lines += [
            "  a single method that needs no fitting, such as maxprob, which gets all the rows and all of --delta"
        ]
    return [*lines, "  a higher --delta"]
