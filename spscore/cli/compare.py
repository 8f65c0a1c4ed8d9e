import json
from typing import Any

import spscore
from spscore.cli.messages import show


def compare(as_json: bool, **options: Any) -> int:
    """Compare two models on the same rows, and say which to ship.

    Examples:
        spscore compare old.parquet new.parquet
        spscore compare old.csv new.csv --threshold 0.9 --out flipped.csv
    """
    from spscore.gate.comparison_text import comparison_text

    comparison = spscore.compare(**options)
    show(json.dumps(comparison.to_dict()) if as_json else comparison_text(comparison))
    return 0
