"""Held-out rows, which may be files that are still to be scored or dumps that are already made."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed
from spscore.estimators.estimate import require_passes, require_signals
from spscore.estimators.protocol import Estimator
from spscore.options.forms import each
from spscore.render.result import Result
from spscore.scoring.dumps import as_dump, join_dumps
from spscore.scoring.scorer import Scorer
from spscore.store.dump import SPREAD, Dump, require_labelled
from spscore.store.journal import Journal
from spscore.store.training import read_trained_rows
from spscore.tasks.files import open_any_table
from spscore.tasks.units import ROW, in_unit

log = logging.getLogger(__name__)


def open_heldout(data: object, options: ReadOptions, resources: ExitStack) -> list[Table | Dump]:
    sources = each(data, Result)
    return [
        open_any_table(source, options, resources) if dump is None else replace(dump, table=dump.table[: options.limit])
        for source, dump in zip(sources, map(as_dump, sources), strict=True)
    ]


def read_heldout(
    scorer: Scorer, opened: Sequence[Table | Dump], options: ReadOptions, methods: Sequence[Estimator], labelled: bool
) -> list[Dataset | Dump]:
    """Check every part, without running the model. With `labelled`, each part must have labels."""
    unit = scorer.conditions.unit or ROW
    parts = [in_unit(part, unit) if isinstance(part, Dump) else scorer.check(part, options) for part in opened]
    text_readers = listed(estimator.name for estimator in methods if estimator.reads_texts)
    for part in parts:
        if isinstance(part, Dump) and part.provenance.has_two_models:
            raise InputError(
                f"{part.name}: is a cascade's dump, which lacks the small model's scores for the rows that it handed "
                "on.\nName the file itself, or its dump from `spscore score --ignore-threshold`."
            )
        if isinstance(part, Dump) and text_readers:
            raise InputError(
                f"{part.name}: {text_readers} reads the texts, which a dump does not hold.\nName the file."
            )
        if isinstance(part, Dump) and labelled:
            require_labelled(part)
        elif isinstance(part, Dataset) and labelled and not part.labelled_groups:
            raise InputError(f"{part.name}: has no labels, and held-out rows need them.")
    return parts


def score_heldout(
    scorer: Scorer, parts: Sequence[Dataset | Dump], estimators: Sequence[Estimator], journal: Journal
) -> Dump:
    """Return all the parts as one dump, under the scorer's conditions."""
    recording = scorer.recording_for(estimators)
    for dump in (part for part in parts if isinstance(part, Dump)):
        made, now = (c.for_method(recording.is_random) for c in (dump.provenance.conditions, scorer.conditions))
        if differences := made.differences(now):
            remedy = "Name the file itself, not its dump."
            if made.holds_for(scorer.bundle):
                remedy += f" To use the dump's settings instead, add {made.flags_in_place_of(now)}"
            raise InputError(f"{dump.name}: was scored with {differences}.\n{remedy}")
        require_passes(dump, recording.passes, "calibration")
        for estimator in estimators:
            require_signals(dump, estimator)
            if estimator.optional_states and recording.states and not dump.has("hidden"):
                note = "%s: has no hidden states, so %s goes without. Name the file itself to use them"
                log.info(note, dump.name, estimator.name)
    dumps = [part if isinstance(part, Dump) else scorer.score(part, recording, journal).whole() for part in parts]
    label_order = next(filter(None, (dump.provenance.label_order for dump in dumps)), None)
    runs = (replace(dump.provenance, conditions=scorer.conditions, label_order=label_order) for dump in dumps)
    joined = join_dumps([replace(dump, provenance=run) for dump, run in zip(dumps, runs, strict=True)])
    # A calibrator that was fitted with a dump's spread would cost each later run a backward pass that nobody asked for.
    joined = joined if recording.spread else joined.without_recorded(SPREAD)
    return without_trained_rows(joined, scorer.bundle.path, [part for part in parts if isinstance(part, Dataset)])


def without_trained_rows(heldout: Dump, bundle: Path, datasets: Sequence[Dataset] = ()) -> Dump:
    """A model is right far more often on the rows that it was trained on, so they say nothing of new ones.

    A dump has only exact hashes. The texts of the `datasets` that it came from are compared in any case and spacing.
    """
    if not len(trained := read_trained_rows(bundle)) or not heldout.has("content_hash"):
        return heldout
    # A part of a prediction has a content hash of its own, and its example's group.
    column, known = "group_hash" if heldout.provenance.conditions.unit else "content_hash", set(trained.tolist())
    examples = (example for dataset in datasets for example in dataset.examples())
    alike = np.array([getattr(example, column) for example in examples if example.loose_hash in known], np.int64)
    is_trained = np.isin(heldout.array(column), np.append(trained, alike))
    if not is_trained.any():
        return heldout
    if is_trained.all():
        raise InputError(
            f"{heldout.name}: the model was trained on all these rows.\n"
            "Give rows that it has not seen, such as those that `finetune` held out."
        )
    log.warning("%s: left out %s that the model was trained on.", heldout.name, counted(int(is_trained.sum()), "row"))
    return heldout.take(np.flatnonzero(~is_trained))
