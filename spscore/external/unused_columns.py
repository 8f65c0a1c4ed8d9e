"""Warnings about columns of a table of scores that have no role, but may change what its figures mean."""

import logging
import re

from spscore.data.block import Block
from spscore.data.columns import Columns, plain
from spscore.data.table import Table
from spscore.data.unused_columns import MOST_COLUMNS, gold_candidates
from spscore.errors import counted, listed, quoted
from spscore.external.layout import ScoresLayout, disagreements
from spscore.external.values import number_in, texts_of
from spscore.tasks.classification.verdicts import rejects_rows

log = logging.getLogger(__name__)

WEIGHTS = ("weight", "weights", "sampleweight", "count", "frequency", "freq")
SYSTEMS = ("model", "modelname", "method", "estimator", "system", "checkpoint", "run", "seed", "epoch")

_CONFIDENCE = re.compile(r".+[_ .]conf(idence)?", re.IGNORECASE)


def check_unused_columns(table: Table, block: Block, layout: ScoresLayout) -> None:
    columns, used = Columns(table, {}, ()), {*layout.roles.values()}
    unused = [name for name in block.columns if name and name not in used]
    if layout.label and not layout.correct and "label" not in layout.given:
        _comment_on_second_gold(block, layout, layout.label, gold_candidates(columns, used))
        _comment_on_verdicts(block, layout, layout.label, unused[:MOST_COLUMNS])
    if "confidence" not in layout.given:
        _comment_on_confidences(block, layout, list(filter(_CONFIDENCE.fullmatch, unused)))
    for name in (name for name in unused if plain(name) in WEIGHTS and _varies(block, name)):
        log.warning("%s: %s is not used as a weight: every row counts once.", layout.file, quoted(name))
    for name in (name for name in unused if plain(name) in SYSTEMS and _varies(block, name)):
        _comment_on_stacked_runs(block, layout, name)


def _varies(block: Block, column: str) -> bool:
    return len(set(texts_of(block, column))) > 1


def _comment_on_second_gold(block: Block, layout: ScoresLayout, label: str, rivals: list[str]) -> None:
    for rival in rivals:
        # A column that repeats the predictions is the model's answer.
        if layout.prediction and texts_of(block, rival) == texts_of(block, layout.prediction):
            continue
        if count := disagreements(texts_of(block, label), texts_of(block, rival), may_be_unrelated=True):
            log.warning(
                "%s: the gold label was taken from %s, but %s differs on %s.\nIf that is the gold label, use %s",
                *(layout.file, quoted(label), quoted(rival), counted(count, "row"), layout.flag(label=rival)),
            )


def _comment_on_verdicts(block: Block, layout: ScoresLayout, label: str, names: list[str]) -> None:
    # The classes may themselves be "accept" and "reject".
    if (found := [name for name in names if rejects_rows(block.cells(name))]) and not rejects_rows(block.cells(label)):
        log.warning(
            "%s: %s rejects or ignores some rows, and is not used.\n"
            "If their labels are not to be trusted, take those rows out of the file.",
            *(layout.file, listed(map(quoted, found))),
        )


def _comment_on_confidences(block: Block, layout: ScoresLayout, names: list[str]) -> None:
    if found := [name for name in names if any(number_in(text) % 1 > 0 for text in texts_of(block, name))]:
        log.warning(
            "%s: not measured: %s.\nTo measure a column as a further method, name it conf_NAME.",
            *(layout.file, listed(map(quoted, found))),
        )


def _comment_on_stacked_runs(block: Block, layout: ScoresLayout, column: str) -> None:
    ids = texts_of(block, layout.id) if layout.id else []
    if ids and len(set(zip(ids, texts_of(block, column), strict=True))) > len(set(ids)):
        log.warning(
            "%s: the same id has a row for each %s, and they are all measured together.\n"
            "To compare them, give each its own file.",
            *(layout.file, quoted(column)),
        )
