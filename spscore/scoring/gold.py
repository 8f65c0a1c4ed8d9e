"""`--gold` for sets that are already dumps: which file labels which set, and what its labels may stand for."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from spscore.adapters.dump_labels import labels_in, with_labels
from spscore.adapters.gold_file import GOLD_ID
from spscore.adapters.gold_sheet import FILL_IN, GoldSheet, is_drawn, own_column, require_no_unaudited_labels
from spscore.adapters.row_texts import is_called
from spscore.adapters.rows import named_rows
from spscore.arrays import Bools, Floats, Ints
from spscore.data.options import ReadOptions
from spscore.errors import InputError, counted, listed, quoted
from spscore.metrics.drawing import Pool, in_sheet_order, row_names
from spscore.metrics.labelling import with_draw, without_chosen_labels
from spscore.options.forms import is_path
from spscore.store.draw import AUDIT, SAMPLE, Draw
from spscore.store.dump import P_CORRECT, Dump, Labelling

log = logging.getLogger(__name__)

FEWEST_UNREACHED = 10
"""Fewer blank rows at a sheet's end may have been skipped, like any others."""
FEWEST_COPIED = 50
MOST_MISSING_MISTAKES = 15
"""Where this many mistakes are to be expected, finding none has a chance of under one in a million."""
LEAST_REVIEW_ERROR = 0.1
"""The error rate that is expected of the rows that go to review, if there is no `p_correct`."""
SAMPLED_IDS = 1000


@dataclass(frozen=True)
class _Part:
    """The rows of a sheet that were drawn together."""

    sheet: GoldSheet
    draw: Draw
    rows: Bools


class GoldLabels:
    """The files of `--gold`. A drawn sheet finds its own pool, and tables join any other file as they are read."""

    def __init__(self, options: ReadOptions, resources: ExitStack) -> None:
        self._options, self._resources = options, resources
        self._sheets = [self._sheet_in(source) for source in options.gold]
        self.parts = [_Part(one, *part) for one in self._sheets if one for part in one.draws.items()]
        self._plain = [
            (source, one) for source, one in zip(options.gold, self._sheets, strict=True) if not (one and one.draws)
        ]

    def _sheet_in(self, source: object) -> GoldSheet | None:
        """Look only into what can be read twice and has columns. Any fault is reported when the file is joined."""
        has_columns = hasattr(source, "columns") or (
            isinstance(source, list) and any(isinstance(row, dict) for row in source[:1])
        )
        if has_columns or (is_path(source) and Path(source).is_file()):
            with suppress(InputError):
                sheet = GoldSheet.opened(source, self._options, (), self._resources)
                return sheet if is_drawn(sheet.table) or sheet.table.unit != "entry" else None
        return None

    @property
    def for_tables(self) -> ReadOptions:
        """The options to read tables of scores with."""
        if not self.parts:
            return self._options
        columns = {role: name for role, name in self._options.columns.items() if self._plain or role != GOLD_ID}
        return replace(self._options, gold=tuple(source for source, _ in self._plain), columns=columns)

    def joined(self, sets: Sequence[Dump], were_dumps: Sequence[bool], same_rows: bool = False) -> list[Dump]:
        """Label a command's sets. `same_rows` says that they are two models' scores for one set."""
        pools = [Pool.of(one) for one in sets] if self.parts else []
        found = [self._parts_for(pool, pools if same_rows else [pool]) for pool in pools] or [[] for _ in sets]
        if unused := [part for part in self.parts if not any(part is one for parts in found for one in parts)]:
            raise InputError(
                f"{unused[0].sheet.name}: was not drawn from {listed(one.name for one in sets)}: the ids, the texts or "
                "the scores differ.\nName the dump or the table that it was made from, with the same reading flags."
            )
        done = [_with_drawn(pools[n], parts) if parts else sets[n] for n, parts in enumerate(found)]
        if self._plain:
            left = [number for number, parts in enumerate(found) if not parts and were_dumps[number]]
            receivers = self._receivers(sets, left, has_tables=not all(were_dumps), same_rows=same_rows)
            for number in receivers:
                done[number] = self._with_plain(sets[number], is_shared=same_rows)
            if receivers and all(done[number] is sets[number] for number in receivers):
                first = sets[receivers[0]]
                raise InputError(
                    f"{first.name}: --gold has none of its ids, such as {quoted(first.column('id')[0])}.\n"
                    f"Name the gold file's column of ids with --columns {GOLD_ID}=NAME."
                )
        return list(map(with_fair_labels, done))

    def _parts_for(self, pool: Pool, alike: Sequence[Pool]) -> list[_Part]:
        """Ids alone may be those of any week's rows, so without texts the scores have to be the same too."""
        return [
            part
            for part in self.parts
            if part.draw.rows == pool.fingerprint
            if pool.dump.provenance.identifies_content or any(one.has_scores_of(part.draw) for one in alike)
        ]

    def _receivers(self, sets: Sequence[Dump], dumps: Sequence[int], has_tables: bool, same_rows: bool) -> list[int]:
        """Choose the dumps that take labels by id alone. If another set needs them, a labelled dump keeps its own."""
        # A table takes the labels as it is read, and a dump of other rows may well have the same ids.
        receivers = [number for number in dumps if not sets[number].labelled.any() and (same_rows or not has_tables)]
        if not has_tables and (same_rows or not receivers):
            receivers = list(dumps)
        for number in (number for number in dumps if number not in receivers):
            log.warning("%s: is a dump, which keeps its own labels, so --gold is not used for it.", sets[number].name)
        if not receivers and not has_tables:
            raise InputError(
                "--gold mixes a sheet that spscore drew with other labels for its rows.\nGive only the sheet."
            )
        for number in () if same_rows else receivers[1:]:
            for earlier in receivers[: receivers.index(number)]:
                _require_other_ids(sets[earlier], sets[number])
        return receivers

    def _with_plain(self, dump: Dump, is_shared: bool) -> Dump:
        ids, labels = set(dump.column("id")[:SAMPLED_IDS].to_pylist()), []
        for source, opened in self._plain:
            is_by_column = opened and own_column(opened.table.columns, "id")
            sheet = opened if opened and is_by_column else GoldSheet.opened(source, self._options, ids, self._resources)
            if ((rows := sheet.rows_in(dump, np.ones(len(sheet.block), bool))) >= 0).any():
                require_no_unaudited_labels(sheet.table)
                _require_same_texts(sheet, dump, rows)
                labels.append(one := labels_in(sheet, dump, rows))
                if one.are_verdicts and is_shared:
                    raise _verdicts_of_another(sheet, dump)
                if one.columns and (decision := own_column(sheet.table.columns, "decision")):
                    correct = one.columns["correct"].cast("float64").to_numpy(zero_copy_only=False)
                    _refuse_copied(sheet.name, np.asarray(sheet.texts(decision))[one.sheet_rows], correct)
        if not labels:
            return dump
        if dump.labelled.any():
            log.info("%s: the labels of --gold replace its own", dump.name)
        return _refuse_flawless(with_labels(dump, labels)[0], "--gold")


def with_fair_labels(dump: Dump) -> Dump:
    """Keep labels that nobody drew from passing for what they are not."""
    if (
        dump.labelled.any()
        and not dump.provenance.labelling
        and (decision := own_column(dump.provenance.kept, "decision"))
    ):
        correct = np.where(dump.labelled, dump.grades, np.nan)
        _refuse_copied(dump.name, np.asarray(dump.texts(decision).fill_null("")), correct)
    fair = without_chosen_labels(dump)
    if fair is not dump:
        log.warning(
            "%s: its %s are more or less confident than the others beyond chance, so their labels are not used.\n"
            "Label the rows that `spscore sample` or --audit draws. To measure only these, give a file without others.",
            *(dump.name, counted(int(dump.labelled.sum()), "labelled row")),
        )
    return fair


def _refuse_copied(name: str, decisions: np.ndarray, correct: Floats) -> None:
    """Refuse a review sheet without its record of the draw, if only the rows that went to review have mistakes."""
    answered, reviewed = (correct[(decisions == word) & ~np.isnan(correct)] for word in ("answered", "review"))
    if len(answered) >= FEWEST_COPIED and (answered == 1).all() and (reviewed < 1).any():
        raise InputError(
            f"{name}: is a review sheet in which all {len(answered):,} answered rows have their prediction as the "
            "label, as if it were copied.\nTo measure their risk, write the sheet with --audit N. If a person did "
            "label them all, delete the column decision."
        )


def _refuse_flawless(dump: Dump, files: str) -> Dump:
    """Refuse labels that show no mistake, on the answered rows or on the others, where many are to be expected."""
    if not dump.has("abstain"):
        return dump
    reviewed, has_map = dump.array("abstain"), dump.provenance.p_correct is not None
    chances = 1 - dump.array(P_CORRECT) if has_map else LEAST_REVIEW_ERROR * reviewed
    for rows in (dump.labelled & ~reviewed, dump.labelled & reviewed):
        if (expected := chances[rows].sum()) >= MOST_MISSING_MISTAKES and (dump.grades[rows] == 1).all():
            raise InputError(
                f"{files}: gives {rows.sum():,} of {dump.name}'s rows their prediction as the label, as if it were "
                f"copied. About {expected:.0f} of them should be mistakes.\nLeave a label blank unless a person chose "
                "it. To measure the answered rows' risk, write the review sheet with --audit N."
            )
    return dump


def _require_other_ids(one: Dump, other: Dump) -> None:
    """Refuse two sets that have different rows under one id."""
    places = pc.index_in(row_names(one), row_names(other)).fill_null(-1).to_numpy()
    is_shared = places >= 0
    if one.provenance.identifies_content and other.provenance.identifies_content:
        is_shared &= one.array("content_hash") != other.array("content_hash")[places]
    if is_shared.any():
        raise InputError(
            f"{one.name} and {other.name}: both have the id {quoted(one.column('id')[int(is_shared.argmax())])}, so "
            "--gold does not say which it labels.\nLabel each with `spscore eval DUMP --gold FILE --out NEW.parquet`."
        )


def _require_same_texts(sheet: GoldSheet, dump: Dump, rows: Ints) -> None:
    """Ids that only number the rows fit any file. A column that both have shows whether this is the right one."""
    some = np.flatnonzero(rows >= 0)[:SAMPLED_IDS]
    shared = [(name, kept) for name in sheet.table.columns for kept in dump.provenance.kept if is_called(kept, name)]
    agreements = []
    for name, kept in shared:
        pairs = zip(
            sheet.texts(name).take(some).to_pylist(), dump.texts(kept).take(rows[some]).to_pylist(), strict=True
        )
        if texts := [
            [cell.casefold().split() for cell in (ours, theirs)] for ours, theirs in pairs if " " in ours and theirs
        ]:
            agreements.append((np.mean([ours == theirs for ours, theirs in texts]), name))
    if agreements and max(agreements)[0] < 0.5:
        raise InputError(
            f"{sheet.name}: under the same ids, most of its {quoted(max(agreements)[1])} differ from {dump.name}'s.\n"
            "Give the labels of these rows, or delete that column if it was rewritten."
        )


def _verdicts_of_another(sheet: GoldSheet, dump: Dump) -> InputError:
    return InputError(
        f"{sheet.name}: says whether one model's predictions are right, which does not judge {dump.name}'s.\n"
        "Give the labels themselves."
    )


def latest_draw(parts: Sequence[_Part]) -> Draw:
    """Return the draw that holds all the others as its earlier rounds."""
    latest = max(parts, key=lambda part: len(part.draw.rounds))
    for part in parts:
        if latest.draw.up_to(len(part.draw.rounds)) != part.draw:
            raise InputError(
                f"{part.sheet.name} and {latest.sheet.name}: were drawn apart from each other, so they are not one "
                "sample.\nGive one of them. To add to a sample, draw with `spscore sample POOL --gold SHEET`."
            )
    return latest.draw


def _with_drawn(pool: Pool, parts: Sequence[_Part]) -> Dump:
    dump, draw = pool.dump, latest_draw(parts)
    sheets = list({id(part.sheet): part.sheet for part in parts}.values())
    wanted = [np.any([part.rows for part in parts if part.sheet is sheet], axis=0) for sheet in sheets]
    rows = [sheet.rows_in(dump, own) for sheet, own in zip(sheets, wanted, strict=True)]
    labels = [labels_in(sheet, dump, own) for sheet, own in zip(sheets, rows, strict=True)]
    if labels[0].are_verdicts and not pool.has_scores_of(draw):
        raise _verdicts_of_another(sheets[0], dump)
    labelled, is_filled = with_labels(dump, labels)
    files, keys = listed(sheet.name for sheet in sheets), pool.keys(draw.kind, draw.seed)
    _refuse_flawless(labelled, files)
    rates = _rates(pool, draw, sheets, rows)
    was_drawn = keys < rates[:, -1]
    if draw.kind == SAMPLE:
        if missing := sorted({*range(1, len(draw.rounds))} - {len(part.draw.rounds) for part in parts}):
            raise InputError(
                f"{files}: adds to a sample whose round {missing[0]} is missing.\nGive each sheet to --gold."
            )
        rates = _as_far_as_labelled(keys, rates, is_filled) if pool.has_scores_of(draw) else rates
    is_blank, is_reached = was_drawn & ~is_filled, keys < rates[:, -1]
    labelling = Labelling(
        kind=draw.kind,
        rounds=len(draw.rounds),
        drawn=int(was_drawn.sum()),
        blank=tuple(row_names(dump).filter(is_blank).to_pylist()),
        unreached=int((is_blank & ~is_reached).sum()),
        uncounted=int((labelled.labelled & ~was_drawn).sum()),
    )
    if blank := labelling.blank:
        log.warning(
            "%s: %s drawn and left blank: %s.\n%s", files, counted(len(blank), "row"), named_rows(blank), FILL_IN
        )
    return with_draw(labelled, keys, rates, is_blank & is_reached, labelling)


def _rates(pool: Pool, draw: Draw, sheets: Sequence[GoldSheet], rows: Sequence[Ints]) -> Floats:
    """Return each row's rates. For other scores than the draw's, only the rate that every row had is known."""
    candidates: list[Bools | None] = [pool.dump.array("abstain") if pool.dump.has("abstain") else None]
    if draw.kind == AUDIT:
        candidates.append(reviewed := np.zeros(len(pool.dump), bool))
        for sheet, own in zip(sheets, rows, strict=True):
            if column := own_column(sheet.table.columns, "decision"):
                reviewed[own[(own >= 0) & (np.asarray(pc.utf8_lower(sheet.texts(column))) == "review")]] = True
    for one in candidates:
        if (rates := pool.rates(draw, one)) is not None:
            return rates
    log.log(
        logging.WARNING if pool.has_scores_of(draw) else logging.INFO,
        "%s: its scores or decisions are not those that %s was drawn by, so only the labels count that are a plain "
        "random sample",
        *(pool.dump.name, sheets[0].name),
    )
    return np.tile(np.maximum.accumulate([one.other_rate for one in draw.rounds]), (len(pool.dump), 1))


def _as_far_as_labelled(keys: Floats, rates: Floats, is_filled: Bools) -> Floats:
    """A last sheet that was labelled from the top and not finished is a smaller draw. Return that draw's rates."""
    before, last = rates[:, :-1].max(axis=1, initial=0), rates[:, -1]
    rows = in_sheet_order(keys, before, last)
    reached = int(np.flatnonzero(is_filled[rows]).max(initial=-1)) + 1
    if len(rows) - reached < FEWEST_UNREACHED:
        return rates
    places = np.append(0, keys[rows] / last[rows])
    return np.column_stack([rates[:, :-1], np.maximum(before, last * places[reached : reached + 2].mean())])
