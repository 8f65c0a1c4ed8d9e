from typing import TYPE_CHECKING, Any

import spscore
from spscore.cli.printing import print_next_step, print_outcome

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.workflows.sample import Sample


def sample(as_json: bool, **options: Any) -> int:
    """Choose the rows of a pool to label, and write them as a sheet.

    The sheet hides the predictions. Once it is labelled, give it to `spscore calibrate POOL --gold SHEET`.

    Examples:
        spscore sample pool.parquet --budget 300 --target-risk 0.03 --out to_label.xlsx
        spscore sample pool.parquet --budget 300 --target-risk 0.03 --gold to_label.xlsx --out more.xlsx
    """
    from spscore.cli.next_step import after_sampling

    drawn = spscore.sample(**options)
    print_outcome(drawn, _document, as_json)
    if not as_json:
        print_next_step(after_sampling(drawn, options))
    return 0


def _document(drawn: "Sample") -> "Document":
    from spscore.render.document import Paragraph

    how = " at random"
    if drawn.favoured_share < 1:
        how = f", {drawn.favoured_rows:,} of them from the {drawn.favoured_share:.0%} with the highest {drawn.method}"
    source = f"{drawn.source}, round {drawn.round}" if drawn.round > 1 else drawn.source
    *_, labels, _ = drawn.columns
    return [
        Paragraph(f"{source}: drew {drawn.rows:,} of {drawn.pool_rows:,} rows{how}"),
        Paragraph(f"written to {drawn.out}. Fill in its column {labels} from the top"),
    ]
