from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Option

import spscore
from spscore.cli.options import DeviceOptions, Json, method_option, option
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.workflows.study import Study

File = Annotated[str, Argument(metavar="STUDY.toml", help="The models, sets and methods. See docs/study.md.")]


class Options(DeviceOptions, total=False):
    out: Annotated[str, option("DIR", "The folder for the tables, reports and saved work.", "artifacts/studies/<stem>")]
    data: Annotated[str, option("DIR", "The folder that holds the study's data files.", "the one that the study names")]
    method: Annotated[list[str], method_option("Methods to add to the study's own", one_model=True)]
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study and all its files, and run no model.")]


def study(file: File, as_json: Json = False, **options: Unpack[Options]) -> int:
    """Compare methods across models and IID, OOD and adversarial sets.

    Only the models and scores that an earlier run did not leave are made.

    Examples:
        spscore study studies/nli.toml --data datasets --dry-run
        spscore study studies/nli.toml --data datasets
    """
    print_outcome(spscore.study(file=file, **options), _document, as_json)
    return 0


def _document(done: "Study") -> "Document":
    from spscore.render.document import Paragraph
    from spscore.studies.tables import study_document

    if not done.figures:
        return [Paragraph("The study and its files have no mistake that can be found without running a model.")]
    return [*study_document(done.figures), *(Paragraph(f"wrote {path}") for path in (*done.tables, *done.reports))]
