from typing import Any

import spscore
from spscore.cli.printing import print_next_step, print_outcome


def calibrate(as_json: bool, **options: Any) -> int:
    """Fit methods and a threshold on held-out rows.

    They are stored in the bundle, and `spscore score` then uses them. Of several methods, the best is deployed.
    The exit status is 1 if no threshold meets the target.

    Examples:
        spscore calibrate dev.jsonl --method calib_c
        spscore calibrate dev.jsonl --method auto --target-risk 0.05
        spscore calibrate dev.jsonl --target-risk 0.02 --per prediction
        spscore calibrate dev.jsonl --cost-wrong 10 --cost-review 1
        spscore calibrate pool.parquet --gold to_label.xlsx --target-risk 0.03
        spscore calibrate pool.jsonl --model small --then large --target-agreement 0.97
    """
    from spscore.cli.next_step import after_calibration
    from spscore.render.calibrated import calibrated_document

    calibrated = spscore.calibrate(**options)
    print_outcome(calibrated, calibrated_document, as_json)
    if not as_json:
        print_next_step(after_calibration(calibrated, options))
    return 0 if calibrated.met else 1
