from typing import TYPE_CHECKING, Any

import spscore
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.workflows.study import Study


def study(as_json: bool, **options: Any) -> int:
    """Compare methods across models and IID, OOD and adversarial sets.

    Only the models and scores that an earlier run did not leave are made.

    Examples:
        spscore study studies/nli.toml --data datasets --dry-run
        spscore study studies/nli.toml --data datasets
    """
    print_outcome(spscore.study(**options), _text, as_json)
    return 0


def _text(done: "Study") -> str:
    from spscore.studies.tables import study_text

    if not done.figures:
        return "The study and its files have no mistake that can be found without running a model."
    return "\n".join([study_text(done.figures), "", *(f"wrote {path}" for path in (*done.tables, *done.reports))])
