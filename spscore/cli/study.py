from typing import TYPE_CHECKING, Any

import spscore
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.workflows.study import Study


def study(as_json: bool, **options: Any) -> int:
    """Compare methods across models and IID, OOD and adversarial sets.

    Only the models and scores that an earlier run did not leave are made.

    Examples:
        spscore study studies/nli.toml --data datasets --dry-run
        spscore study studies/nli.toml --data datasets
    """
    print_outcome(spscore.study(**options), _document, as_json)
    return 0


def _document(done: "Study") -> "Document":
    from spscore.render.document import Paragraph
    from spscore.studies.tables import study_document

    if not done.figures:
        return [Paragraph("The study and its files have no mistake that can be found without running a model.")]
    return [*study_document(done.figures), *(Paragraph(f"wrote {path}") for path in (*done.tables, *done.reports))]
