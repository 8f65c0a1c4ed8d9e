"""The dump: one Parquet file, with one row per example, in input order."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.errors import InputError, listed
from spscore.store.conditions import Conditions
from spscore.store.dictionaries import decoded
from spscore.store.draw import SAMPLE
from spscore.store.threshold import Rule

REFERENCE = "maxprob"
"""The method that every run has, and that the others are compared with."""
P_CORRECT = "p_correct"
STAGE = "stage"
"""In a cascade's dump, 1 where the small model answers and 2 where it hands the row on."""
FIRST_CONFIDENCE = "first_confidence"
"""Once both stages have run, the small model's confidence, which chose each row's stage."""
PART = "part"
"""With --unit, the column that names each row within its example."""
UNANSWERED = "unanswered"
"""The column that marks a log's requests that gave no whole answer. No rule answers such a row."""
UNANSWERED_CAUSE = "unanswered_cause"
"""Beside it, the key of `LEFT_OUT` that says why. A dump has the two only if it has such a row."""
PLACE = ("entity", "start", "end")
"""With --unit entity, the columns that show a person which entity a row is."""
CONFIDENCE, FIT = "conf_", "fit_"
EMPTY_TEXT = "empty_text"
"""The column that marks the empty texts of a table, which has no lengths in tokens. It is there only if any is."""
LOG_MODEL = "log_model"
"""The column in which `eval --out` names a log's model, so that no other model's threshold is applied later."""
TEXTS = "spscore:texts"
"""Each row's texts, as a list. The column is there only while a method needs it, and no output has it."""
TOKEN_LOGPROBS, SAMPLED_ANSWERS = "token_logprobs", "sampled_answers"
"""A language model's log-probability of each token of its prediction, and the answers that were sampled from it."""
F1_COUNTS = ("true_positives", "false_positives", "false_negatives")
"""The columns that micro F1 is computed from, in a task that predicts sets."""
NEARNESS = "answer_nearness"
"""How near each of an extracted answer's rivals is to it in the passage."""
SPREAD = "spread"
"""The standard deviation of the prediction's log-odds under dropout, to first order."""
HASH_DIGITS = 8
"""How much of a calibrator's SHA-256 a dump records."""
NO_LABELS = "(no labels)"
CROSS_FITTED = "cross-fitted"
GRADED = "graded"
"""The loss of a table whose `correct` holds grades from 0 to 1. It is 1 − grade."""
PASSING_GRADE = 0.5
LEFT_OUT = {
    "failed": "whose request failed",
    "no_answer": "with a refusal, a tool call or no answer",
    "no_logprobs": "without log-probabilities",
    "cut_off": "whose answer was cut off",
    "absent": "in the gold file only",
}
"""Why a language model's log leaves a question unanswered, with the words that follow "3 rows" in a message."""
ELSEWHERE = "elsewhere"
"""What a signature and a result say in place of the model and the device, if spscore did not make the scores."""
CHOSEN = "chosen"
BUILTIN, CUSTOM = "builtin", "custom"
"""The origins of a method's column: one of spscore's estimators, or the user's own class."""
COLUMNS = (
    *("id", "prediction", "label", "correct", "abstain", "logits", "samples", "hidden"),
    *("f1", "answerable", "gold_answers", "passage", "start", "end", "answer_length", "best_answers", "choice"),
    *("text_lengths", "truncated", "content_hash", "group_hash", "calibrator_logits", NEARNESS),
)


@dataclass(frozen=True, kw_only=True)
class AppliedThreshold(Rule):
    """What made a dump's `abstain` column."""

    drifted: bool
    drift_tested: bool = True
    """False if there were too few rows to tell, or no held-out rows to compare with."""


@dataclass(frozen=True)
class Handover:
    """What made a dump's `stage` column."""

    rule: Rule
    answered_by: str | None = None
    """The bundle or the log that answered the rows of stage 2. It is None while they wait for that."""


@dataclass(frozen=True)
class AppliedMap:
    """What made a dump's `p_correct` column."""

    method: str
    fitted_on: int
    """How many of these very rows the map was fitted on."""


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """How the labelled rows came to be labelled, if they are not simply all the rows or a random part of them."""

    kind: str
    """It is "sample" or "audit" for a sheet that spscore drew, and "chosen" if they are not like the other rows."""
    rounds: int = 1
    drawn: int = 0
    labelled: int = 0
    """The number of the drawn rows that have a label."""
    even: int = 0
    """How many of those are a plain random sample of all the rows. It is 0 if the labels cannot describe them all."""
    blank: tuple[str, ...] = ()
    """The ids of the rows that were drawn, and left blank or deleted."""
    unreached: int = 0
    """How many of those are the end of a sample's sheet, which then counts as a smaller sample."""
    uncounted: int = 0
    """The number of labels that count nowhere, because their rows were not drawn."""


@dataclass(frozen=True)
class Totals:
    """Sums over the examples that a dump's rows are parts of. An example may have no part."""

    examples: int
    true_positives: int
    false_positives: int
    false_negatives: int


@dataclass(frozen=True)
class ModelRun:
    """The run of a bundle that made a dump's scores."""

    model: str
    """The bundle's folder."""
    device: str
    flags: tuple[str, ...] = ()
    """The flags that `spscore score` would need to read and score the source in the same way."""


@dataclass(frozen=True, kw_only=True)
class RowTexts:
    """The texts that identify the rows of a table or a log."""

    columns: tuple[str, ...]
    data_hash: str
    """The sum of the texts' hashes."""
    give_groups: bool
    """Whether the groups come from the texts too, because the table names none."""


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What a dump's metadata says of its rows."""

    spscore_version: str
    task: str
    source: str
    scored_by: ModelRun | None = None
    """It is None if the scores came from a table or a log."""
    conditions: Conditions
    passes: int = 0
    """The number of dropout passes that were run. It is below `conditions.samples` if no method needed them all."""
    data_hash: str = "0"
    merged_classes: tuple[str, ...] = ()
    """If the file has fewer classes than the model, the class that each of the model's is judged as."""
    kept: tuple[str, ...] = ()
    """The columns that came from the input."""
    kept_types: dict[str, str] = field(default_factory=dict)
    """Kept columns are stored as text. This gives the Arrow type of each that was not text in the input."""
    skipped: tuple[int, ...] = ()
    """The lines of the bad rows that were skipped."""
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a log, the ids of the questions that have no whole answer, by the keys of `LEFT_OUT`."""
    log_model: str | None = None
    """The model that a log's responses name, if they name one."""
    label_order: str | None = None
    """The sign that the file numbers its labels in another order than the model, with the remedy, if there is one."""
    paired_by: str = "content"
    """It is "content" for a model's run. For a table or a log it is "id", or "position" if there are no ids."""
    texts: RowTexts | None = None
    """It is there if a table or a log also has its rows' texts, which then outrank ids and positions."""
    threshold: AppliedThreshold | None = None
    cascade: Handover | None = None
    p_correct: AppliedMap | None = None
    labelling: Labelling | None = None
    totals: Totals | None = None
    """It is there if `conditions` names a unit."""
    auc_rule: str = "mean"
    loss: str = "error"
    answer_rule: str = "squad"
    """It is "value" for generated answers, and "mlqa" if extracted ones go beyond ASCII, where SQuAD's can differ."""
    by_squad: dict[str, float] = field(default_factory=dict)
    """In that case, the `accuracy` and the `f1` that SQuAD's script gives."""
    fits: dict[str, str] = field(default_factory=dict)
    """Where each fitted method's calibrator came from: "heldout", "bundle" or "cross-fitted"."""
    fitted_on: dict[str, int] = field(default_factory=dict)
    """For each fitted method, how many of these very rows its calibrator saw."""
    calibrators: dict[str, str] = field(default_factory=dict)
    """The start of each calibrator's SHA-256."""
    origins: dict[str, str] = field(default_factory=dict)
    """What computed each method's column: `BUILTIN` or `CUSTOM`. A column that came with a table has no entry."""

    @property
    def identity(self) -> str:
        """What identifies a row, and so what `content_hash` is computed from: its "content", "id" or "position"."""
        return "content" if self.texts else self.paired_by

    @property
    def identifies_content(self) -> bool:
        """Whether equal content hashes prove that two rows are the same. Equal ids or positions do not."""
        return self.identity == "content"

    @property
    def has_two_models(self) -> bool:
        """Whether some predictions are a cascade's second stage's."""
        return bool(self.cascade and self.cascade.answered_by)

    def without_fit(self, method: str) -> "Provenance":
        """Return this record without what it says of how the method's column was made."""
        changes: dict[str, Any] = {
            key: {name: value for name, value in getattr(self, key).items() if name != method}
            for key in ("fits", "fitted_on", "calibrators", "origins")
        }
        return replace(self, **changes)

    def clear_of(self, columns: Collection[str]) -> tuple["Provenance", dict[str, str]]:
        """Rename the kept columns that have the names of added ones. Return the new record, and the new names."""
        renamed = {name: f"input_{name}" for name in self.kept if re.sub("^(input_)*", "", name) in columns}
        kept_types = {renamed.get(name, name): kind for name, kind in self.kept_types.items()}
        return replace(self, kept=tuple(renamed.get(name, name) for name in self.kept), kept_types=kept_types), renamed

    @property
    def signature(self) -> str:
        conditions = self.conditions
        run = {
            "model": (conditions.model_hash or "")[:12],
            "precision": conditions.precision,
            "length": conditions.max_length,
            "predict": conditions.predict,
            "samples": self.passes,
            "seed": conditions.seed,
            **({"words": conditions.word_tokens} if conditions.word_tokens else {}),
            **({"variant": conditions.variant.key} if conditions.task or conditions.prompt else {}),
        }
        parts = {
            **(run if self.scored_by else {"model": ELSEWHERE}),
            "data": self.data_hash,
            **({"unit": conditions.unit} if conditions.unit else {}),
            "auc": self.auc_rule,
            "loss": self.loss,
            **({"answers": self.answer_rule} if self.answer_rule == "mlqa" else {}),
            **({"empty_answer": "allowed"} if conditions.empty_answer else {}),
            **{name: "-".join(filter(None, [fit, self.calibrators.get(name)])) for name, fit in self.fits.items()},
            "version": self.spscore_version,
        }
        return "|".join(f"{key}:{value}" for key, value in parts.items())


@dataclass(frozen=True)
class Dump:
    name: str
    table: pa.Table
    provenance: Provenance

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def has(self, column: str) -> bool:
        return bool(self.table.schema.get_all_field_indices(column))

    def has_recorded(self, column: str) -> bool:
        """Return whether the dump has this column of its own, as opposed to a kept column of the same name."""
        return self.has(column) and column not in self.provenance.kept

    def column(self, name: str) -> pa.ChunkedArray:
        if not self.has(name) and not self.provenance.scored_by:
            raise InputError(f"{self.name}: has no {name}. Its methods are: {listed(self.methods)}.")
        if not self.has(name) and self.provenance.has_two_models:
            raise InputError(
                f"{self.name}: is a cascade's dump, and has no {name} column.\nScore one model alone for it."
            )
        if not self.has(name):
            raise InputError(f"{self.name}: has no {name} column.\nScore the file again, without --store minimal.")
        return self.table[name]

    def array(self, name: str) -> NDArray[Any]:
        return np.asarray(self.column(name).to_numpy())

    def texts(self, name: str) -> pa.StringArray:
        """Return a column of texts, or of lists of labels as they are shown: "anger, joy". A null stays null."""
        column = decoded(self.column(name)).combine_chunks()
        if not pa.types.is_list(column.type):
            return column
        return pc.if_else(pc.equal(pc.list_value_length(column), 0), NO_LABELS, pc.binary_join(column, ", "))

    def padded(self, name: str, fill: float) -> NDArray[Any]:
        """Return a column of lists, or of lists of lists, as one array. Short lists are padded with `fill`."""
        return _padded(self.column(name).combine_chunks(), fill)

    @property
    def labelled(self) -> Bools:
        if not self.has("correct"):
            return np.zeros(len(self), dtype=bool)
        return np.asarray(pc.is_valid(self.table["correct"]).to_numpy())

    @property
    def correct(self) -> Bools:
        """Whether each prediction is right, or has a passing grade. It is False for an unlabelled row."""
        if self.is_graded:
            return self.grades >= PASSING_GRADE
        return np.asarray(self.column("correct").fill_null(False).to_numpy())

    @property
    def is_graded(self) -> bool:
        return self.has("correct") and pa.types.is_floating(self.table["correct"].type)

    @property
    def grades(self) -> Floats:
        """How right each prediction is, from 0 to 1. It is 0 for an unlabelled row."""
        if pa.types.is_boolean(self.column("correct").type):
            # Arrow's own cast would leave two copies in its pool, which NumPy's arrays cannot reuse.
            return self.correct.astype(np.float64)
        return np.asarray(self.column("correct").cast(pa.float64()).fill_null(0).to_numpy())

    def as_graded(self) -> "Dump":
        """Return the dump with right and wrong as the grades 1 and 0, so that it can be joined with a graded one."""
        position, grades = self.table.column_names.index("correct"), self.table["correct"].cast(pa.float64())
        return Dump(
            self.name, self.table.set_column(position, "correct", grades), replace(self.provenance, loss=GRADED)
        )

    def group_count(self, labelled_only: bool = False) -> int:
        """Return the number of groups. A minimal dump records none, so each of its rows counts as one."""
        groups = self.array("group_hash") if self.has("group_hash") else np.arange(len(self))
        return len(np.unique(groups[self.labelled] if labelled_only else groups))

    def losses(self, loss: str) -> Floats:
        """Return each row's loss, from 0 to 1. It is 1 for an unlabelled row."""
        if loss in ("error", GRADED):
            return 1 - self.grades
        if self.provenance.conditions.unit:
            raise InputError(f"{self.name}: --loss f1 does not go with --unit, where a row is simply right or wrong.")
        if not self.has("f1"):
            raise InputError(f"{self.name}: has no F1, which only answers and sets of labels give (--loss f1).")
        return np.asarray(1 - self.table["f1"].fill_null(0).to_numpy())

    @property
    def ensemble(self) -> Floats32 | None:
        """The dropout samples if they made the predictions, or None if the dropout-free pass did."""
        return self.padded("samples", -np.inf) if self.provenance.conditions.predict == "ensemble" else None

    @property
    def methods(self) -> list[str]:
        return methods_among(self.table.column_names)

    def leading_method(self, preferred: Sequence[str] = ()) -> str:
        """Return the method that stands for the dump where only one can.

        That is the method of its decisions, or else the first of `preferred` that it has, or else MaxProb, or else
        its first.
        """
        rule, methods = self.provenance.threshold, self.methods
        deployed = [rule.method] if rule else []
        return next(name for name in (*deployed, *preferred, REFERENCE, *methods) if name in methods)

    @property
    def has_clear_leader(self) -> bool:
        """Whether anything but the order of the columns puts the leading method before the others."""
        rule = self.provenance.threshold
        return len(self.methods) == 1 or self.leading_method() in (REFERENCE, rule and rule.method)

    def with_column(self, name: str, values: NDArray[Any] | pa.Array) -> "Dump":
        table = self.table.drop_columns([name]) if self.has(name) else self.table
        return replace(self, table=table.append_column(name, pa.array(values)))

    @property
    def unanswered(self) -> Bools:
        return self.array(UNANSWERED) if self.has_recorded(UNANSWERED) else np.zeros(len(self), dtype=bool)

    @property
    def handed_on(self) -> Bools:
        """Mark the rows of a cascade's second stage."""
        return np.asarray(self.array(STAGE) == 2)

    def with_unanswered_last(self) -> "Dump":
        """Give the unanswered rows a confidence below every other row's: 0 where that is low enough."""
        unanswered, table = self.unanswered, self.table
        for name in (CONFIDENCE + method for method in self.methods if unanswered.any()):
            values = self.array(name)
            least = values[~unanswered].min(initial=1)
            lowest = 0.0 if least > 0 else least - max(abs(least), 1)
            table = table.set_column(table.column_names.index(name), name, [np.where(unanswered, lowest, values)])
        return replace(self, table=table)

    def only_methods(self, methods: Sequence[str]) -> "Dump":
        others = [name for name in self.table.column_names if not name.startswith(CONFIDENCE)]
        fits = {name: fit for name, fit in self.provenance.fits.items() if name in methods}
        dump = self.select([*others, *(CONFIDENCE + method for method in methods)])
        return replace(dump, provenance=replace(self.provenance, fits=fits))

    def without(self, *columns: str) -> "Dump":
        return self.select([name for name in self.table.column_names if name not in columns])

    def without_recorded(self, column: str) -> "Dump":
        """Leave out one of the dump's own columns, but not a kept column of the same name."""
        return self.without(column) if self.has_recorded(column) else self

    def take(self, rows: Ints) -> "Dump":
        return replace(self, table=self.table.take(rows))

    def select(self, columns: Sequence[str]) -> "Dump":
        return replace(self, table=self.table.select([name for name in columns if self.has(name)]))


def require_rows(dump: Dump) -> Dump:
    if not len(dump):
        raise InputError(f"{dump.name}: has no rows, because no {dump.provenance.conditions.unit} was predicted.")
    return dump


def require_labelled(dump: Dump) -> Dump:
    require_rows(dump).column("correct")
    if not dump.labelled.any() and (labelling := dump.provenance.labelling):
        fault = (
            "too few of its drawn rows have labels to"
            if labelling.kind == SAMPLE
            else "its labels are on a chosen part, and cannot"
        )
        raise InputError(
            f"{dump.name}: {fault} stand for all its rows.\n"
            "Label the rows that `spscore sample` draws, or all that a sheet from --audit sends to review.\n"
            "To measure only the labelled rows, give a file that has no others."
        )
    if not dump.labelled.any():
        raise InputError(f"{dump.name}: has no labelled rows, so nothing says which predictions are right.")
    return dump


def methods_among(columns: Sequence[str]) -> list[str]:
    return [name.removeprefix(CONFIDENCE) for name in columns if name.startswith(CONFIDENCE)]


def kept_name(column: str, task_columns: Sequence[str] = ()) -> str:
    """Return an input column's name in the dump, with a prefix if it would clash with the dump's own columns."""
    bare = re.sub("^(input_)*", "", column)
    return f"input_{column}" if bare in (*COLUMNS, *task_columns) or bare.startswith((CONFIDENCE, FIT)) else column


def _padded(column: pa.Array, fill: float) -> NDArray[Any]:
    if pa.types.is_primitive(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    items = _padded(column.flatten(), fill)
    width = lengths.max(initial=0)
    if (lengths == width).all():
        return items.reshape(len(column), width, *items.shape[1:])
    padded = np.full((len(column), width, *items.shape[1:]), fill, dtype=items.dtype)
    padded[np.arange(width) < lengths[:, None]] = items
    return padded
