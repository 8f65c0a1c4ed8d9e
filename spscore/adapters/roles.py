"""Which column of a table of scores has which role."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spscore.adapters.cells import number_in, single_label, texts_of
from spscore.adapters.named_scores import (
    CLASSES,
    RankedColumns,
    bare_class_columns,
    is_top_k,
    label_spellings,
    ranked_columns,
)
from spscore.data import score_columns as usual
from spscore.data.columns import PAIRS, TEXT, Columns, Ranks, names_in, plain
from spscore.data.formats.numpy_arrays import ARRAY_UNIT
from spscore.data.labels.synonyms import UNLABELLED, is_missing_marker, meaning, spelling
from spscore.data.options import pairs_flag
from spscore.data.table import SAMPLE_ROWS, Block, Table
from spscore.errors import InputError, counted, listed, quoted

log = logging.getLogger(__name__)


LABEL_SET = "label_set"
"""The role that names the label column, and also says that the scores are a multi-label model's."""
PREDICTED_CLASS, PREDICTED_LABEL = "predicted_class", "predicted_label"
"""Roles that name the prediction's column, and say whether it is written as the classes or as the labels are."""
UNCERTAINTY = "uncertainty"
"""The role of a column that is higher where the model is less sure. Its negative is the confidence."""
ROLES = (
    *("confidence", UNCERTAINTY, "correct", "probabilities", "logits", CLASSES, "label", LABEL_SET),
    *("prediction", PREDICTED_CLASS, PREDICTED_LABEL, "group", "id"),
)
CLASS_ROLE = re.compile(r"(p|logit)_(.+)")
"""A role such as p_spam names a column with one number per row, and says which of two classes it is for."""

_METHOD = re.compile(r"conf(?:idence)?[_ ](.+)", re.IGNORECASE)
_PROBABILITY = re.compile(r"(?:probability|proba?|p)(?:[_ .](.+)|([0-9]+))", re.IGNORECASE)
_RARER_PROBABILITY = re.compile(
    r"(?:probs|probabilities)[_ .](.+)|(.+)[_ .]prob(?:a|ability)?|p\((.+)\)", re.IGNORECASE
)
_LOGIT = re.compile(r"logits?(?:[_ .](.+)|([0-9]+))", re.IGNORECASE)
_FLAG_PREFIXES = ("true", "gold", "label", "labels", "ytrue", "y", "", "is", "has")
_MAY_BE_UNRELATED = ("target", "reference", "expected", "actual", "labels")
"""Names that also serve for other things, such as the target of a stance or an order's reference."""


@dataclass(frozen=True)
class ClassColumns:
    """Where the classes' probabilities or logits are: in one column of lists, or in a column per class."""

    role: str
    listed: str | None
    by_class: Mapping[str, str]
    scored_class: str | None = None
    """If `listed` holds one number per row, the class that --columns says it is for."""
    ranked: RankedColumns | None = None
    """Set if each row names its scores' classes."""
    names: tuple[str, ...] = ()
    """The classes in their order, if --classes or the file gives them."""

    def __bool__(self) -> bool:
        return bool(self.listed or self.by_class or self.ranked)


@dataclass(frozen=True)
class ScoresLayout:
    file: str
    given: Mapping[str, str]
    """What --columns said."""
    confidences: Mapping[str, str]
    """Each method's column."""
    classes: ClassColumns
    correct: str | None
    label: str | None
    prediction: str | None
    abstain: str | None
    group: str | None
    id: str | None
    is_own_output: bool
    """Whether `spscore score` wrote the table."""
    label_flags: Mapping[str, str] = field(default_factory=dict)
    """Without a label column, the class of each column of 0 and 1, such as `joy` or `true_joy` beside `prob_joy`."""
    top_k: RankedColumns | None = None
    """Set if each row has only its best few classes. They give a prediction and a confidence, and no distribution."""
    uncertainty: str | None = None
    """The column among `confidences` that is negated."""

    @classmethod
    def of_rows(cls, file: str, group: str | None, id: str | None) -> "ScoresLayout":
        """Return a layout that only says which row is which."""
        return cls(file, {}, {}, ClassColumns("probabilities", None, {}), None, None, None, None, group, id, False)

    @property
    def roles(self) -> dict[str, str]:
        letter = "logit" if self.classes.role == "logits" else "p"
        ranked = self.top_k or self.classes.ranked or RankedColumns((), ())
        roles = {
            **{f"class({rank})": name for rank, name in enumerate(ranked.names, 1)},
            **{f"score({rank})": name for rank, name in enumerate(ranked.scores, 1) if name != self.classes.listed},
            **{f"conf_{method}": name for method, name in self.confidences.items()},
            **{f"{letter}({label})": name for label, name in self.classes.by_class.items()},
            **{f"label({label})": name for name, label in self.label_flags.items()},
            self.classes.role: self.classes.listed,
            **{role: getattr(self, role) for role in ("correct", "label", "prediction", "abstain", "group", "id")},
        }
        return {role: column for role, column in roles.items() if column is not None}

    @property
    def multi_label_advice(self) -> str:
        """A line to add to an error, for a table that may wrongly have been read as a classifier's."""
        flag = self.flag(**{LABEL_SET: self.label or ""})
        return f"\nIf the scores are a multi-label model's, use {flag}"

    def flag(self, **roles: str) -> str:
        """Return the --columns flag that gives these roles, and keeps what was given for other columns."""
        return _flag(self.given, roles)


def has_scores(table: Table) -> bool:
    """Return whether any column has the usual name of a confidence, or of the classes' scores."""
    return Columns(table, {}, ()).has(usual.CONFIDENCE) or has_named_methods(table) or has_class_scores(table)


def holds_scores(table: Table, has_gold: bool = False) -> bool:
    """`has_gold` says that its labels come from another file, as only those of scores can."""
    columns = Columns(table, {}, ())
    labelled, predicted = columns.has(usual.LABEL), columns.has([*usual.PREDICTION, *usual.RARER_PREDICTION])
    # A dataset may have its annotators' confidence or a teacher's logits, and then it has texts too.
    textless = has_gold or not columns.has([*TEXT, [first for first, _ in PAIRS]])
    confident = columns.has(usual.CONFIDENCE) or has_named_methods(table)
    judged = columns.has(usual.CORRECT) or (predicted and labelled)
    by_class = _class_columns(table.name, table.columns, _PROBABILITY)
    probable = columns.has(usual.PROBABILITIES) or bool(by_class)
    labelled = labelled or (textless and bool(columns.called(["labels"]) or _flag_columns(columns, list(by_class))))
    if (confident and (judged or textless)) or (probable and labelled) or (textless and _rarer_classes(columns)):
        return True
    top = next(table.survey(tuple(dict.fromkeys(table.columns))), None)
    if top is None:
        return False
    if ranked := ranked_columns(columns, top, None):
        return textless or bool(ranked.names)
    return textless and bool(bare_class_columns(columns, top, ()))


def is_own_output(table: Table) -> bool:
    """Return whether `spscore score` wrote the table."""
    return {"conf_maxprob", "content_hash", "group_hash"} <= set(table.columns)


def has_named_methods(table: Table) -> bool:
    return any(map(_METHOD.fullmatch, table.columns))


def has_class_scores(table: Table) -> bool:
    """Beside log-probabilities, columns such as mean_prob and min_prob are not those of two classes."""
    columns = Columns(table, {}, ())
    patterns = [_PROBABILITY, _LOGIT, *([] if columns.has(usual.LOGPROBS) else [_RARER_PROBABILITY])]
    by_class = any(_class_columns(table.name, table.columns, pattern) for pattern in patterns)
    is_array = table.unit == ARRAY_UNIT and columns.has(usual.RARER_PROBABILITIES)
    is_pipeline = {"labels", usual.SCORES} <= set(table.columns)
    return by_class or is_array or is_pipeline or columns.has([*usual.PROBABILITIES, *usual.LOGITS])


def scores_layout(table: Table, block: Block, given: Mapping[str, str], names: tuple[str, ...]) -> ScoresLayout:
    """Choose the columns. `block` holds all the rows, because names alone do not settle every choice.

    `names` are those of --classes.
    """
    if given.get(LABEL_SET):
        given = {**given, "label": given[LABEL_SET]}
    named = dict(given)
    for role in filter(given.get, (PREDICTED_CLASS, PREDICTED_LABEL)):
        named["prediction"] = given[role]
    columns = Columns(table, named, (*ROLES, *filter(CLASS_ROLE.fullmatch, given)))
    classes, columns = _usual_or_ranked_classes(columns, block)
    if not classes and (names or not _suffices_without_classes(columns, block)):
        classes, columns = _rarer_or_bare_classes(columns, block, names)
    confidences = confidence_columns(columns, block)
    if uncertainty := columns.given.get(UNCERTAINTY):
        method = match[1] if (match := _METHOD.fullmatch(uncertainty)) else "confidence"
        confidences[UNCERTAINTY if method in confidences else method] = uncertainty
    correct = columns.choose("correct", usual.CORRECT)
    prediction = columns.choose("prediction", usual.PREDICTION)
    if not prediction and "prediction" not in given:
        prediction = next(iter(columns.candidates(usual.RARER_PREDICTION)), None)
        if not correct:
            prediction = columns.choose("prediction", usual.RARER_PREDICTION)
    classes = replace(classes, names=names or table.class_names.get(classes.listed or "", ()))
    top_k = classes.ranked if classes.ranked and is_top_k(classes.ranked.rows(replace(block, problems={}))) else None
    if not confidences and not classes:
        raise InputError(
            f"{table.name}: is neither a dump nor a table of scores: it has no confidence, probabilities or logits "
            f"among: {listed(table.columns, 20)}.\n"
            "Make a dump with `spscore score`, or use --columns confidence=NAME, probabilities=NAME or logits=NAME.\n"
            "If each class has a column of its own, name them with --classes."
        )
    layout = ScoresLayout(
        file=table.name,
        given=given,
        confidences={method: name for method, name in confidences.items() if not (classes and method == "maxprob")},
        classes=ClassColumns("probabilities", None, {}) if top_k else classes,
        correct=correct,
        label=_label_column(columns, block, given, judges=not correct and bool(prediction or classes)),
        prediction=prediction,
        abstain=next(iter(columns.candidates(usual.ABSTAIN)), None),
        group=columns.choose("group", usual.GROUP),
        id=columns.choose_id(),
        is_own_output=is_own_output(table),
        top_k=top_k,
        uncertainty=uncertainty,
    )
    if not (layout.label or correct or "label" in given):
        layout = replace(layout, label_flags=_flag_columns(columns, list(classes.by_class)))
    shown = (f"{role}={name}".replace("conf_confidence=", "confidence=", 1) for role, name in layout.roles.items())
    log.info("%s: scores made elsewhere; columns %s", table.name, listed(shown))
    _require_way_to_judge(layout, columns)
    return layout


def _usual_or_ranked_classes(columns: Columns, block: Block) -> tuple[ClassColumns, Columns]:
    """Return the classes' scores, and the columns that are left for other roles."""
    classes = _usual_classes(columns)
    if is_own_output(columns.table) or classes.scored_class:
        return classes, columns
    ranked = ranked_columns(columns, block, classes.listed)
    if not ranked or not _serves(ranked, classes, columns):
        return classes, columns
    role = classes.role if classes else "logits" if "logit" in plain(ranked.scores[0]) else "probabilities"
    column = ranked.scores[0] if len(ranked.scores) == 1 else None
    return ClassColumns(role, column, {}, ranked=ranked), _without(columns, [*ranked.names, *ranked.scores])


def _has_confidence(columns: Columns, block: Block) -> bool:
    given = columns.given
    if (
        given.get("confidence")
        or given.get(UNCERTAINTY)
        or ("confidence" not in given and columns.has(usual.CONFIDENCE))
    ):
        return True
    return any(not _holds_words(block, name) for name in filter(_METHOD.fullmatch, columns.free))


def _suffices_without_classes(columns: Columns, block: Block) -> bool:
    """Return whether the table has a confidence, and needs no classes' scores to judge its rows."""
    # A column that a label names may be that class's score, though it is called `correct` or `score`.
    doubtful = columns.called(names_in([*usual.CORRECT, *usual.CONFIDENCE, *usual.PREDICTION]))
    sample = block.take(np.arange(0, len(block), 1 + len(block) // SAMPLE_ROWS))
    labels = label_spellings(columns, sample) if doubtful else set()
    if sum(spelling(name) in labels for name in columns.free) > 1:
        columns = _without(columns, (name for name in doubtful if spelling(name) in labels))
    usual_names = {"correct": usual.CORRECT, "prediction": (*usual.PREDICTION, *usual.RARER_PREDICTION)}
    is_judged = any(columns.given.get(role, columns.has(ranks)) for role, ranks in usual_names.items())
    return _has_confidence(columns, block) and (is_judged or not columns.has(usual.LABEL))


def _rarer_or_bare_classes(columns: Columns, block: Block, names: tuple[str, ...]) -> tuple[ClassColumns, Columns]:
    """Return the classes' scores, and the columns that are left for other roles."""
    classes = _rarer_classes(columns)
    if classes or (names and _has_confidence(columns, block) and not columns.called(list(map(plain, names)))):
        return classes, columns
    by_class = bare_class_columns(columns, block, names)
    return ClassColumns("probabilities", None, by_class), _without(columns, by_class.values())


def _serves(ranked: RankedColumns, classes: ClassColumns, columns: Columns) -> bool:
    """Runners-up beside a table's own confidence and prediction are only shown, unless they are its probabilities."""
    if classes:
        return not {classes.listed, *classes.by_class.values()}.isdisjoint(ranked.scores)
    rest = _without(columns, [*ranked.names, *ranked.scores])
    is_confident = columns.given.keys() & {"confidence", UNCERTAINTY} or rest.has(usual.CONFIDENCE)
    is_confident = is_confident or any(map(_METHOD.fullmatch, rest.free))
    is_judged = columns.given.keys() & {"correct", "prediction"} or rest.has(
        [*usual.CORRECT, *usual.PREDICTION, *usual.RARER_PREDICTION]
    )
    return CLASSES in columns.given or not (is_confident and is_judged)


def _without(columns: Columns, taken: Iterable[str]) -> Columns:
    """Return the same choice among fewer columns."""
    gone = set(taken) - set(columns.given.values())
    table = replace(columns.table, columns=tuple(name for name in columns.table.columns if name not in gone))
    return Columns(table, {role: name or "" for role, name in columns.given.items()}, list(columns.given))


def _flag(given: Mapping[str, str], roles: Mapping[str, str]) -> str:
    taken = set(map(plain, filter(None, roles.values())))
    return pairs_flag("--columns", {role: name for role, name in given.items() if plain(name) not in taken} | {**roles})


def confidence_columns(columns: Columns, block: Block, ranks: Ranks = usual.CONFIDENCE) -> dict[str, str]:
    """Return each method's column."""
    main = columns.choose("confidence", ranks)
    named = [(match[1], name) for name in columns.free if (match := _METHOD.fullmatch(name))]
    if words := {name: None for _, name in named if _holds_words(block, name)}:
        log.warning("%s: not measured, because most cells are not numbers: %s", columns.table.name, listed(words))
    found = [*([("confidence", main)] if main else []), *(pair for pair in named if pair[1] not in words)]
    return _distinct(columns.table.name, "method", found)


def _holds_words(block: Block, column: str) -> bool:
    """Return whether a column such as confidence_level holds words, and not scores of which some have failed."""
    excess = 0
    for text in map(str.strip, map(single_label, block.cells(column))):
        number = number_in(text)
        if math.isfinite(number) and not number.is_integer():
            return False
        if text and not is_missing_marker(text):
            excess += 1 if math.isnan(number) else -1
    return excess > 0


def _usual_classes(columns: Columns) -> ClassColumns:
    if named := [
        (match, name) for role, name in columns.given.items() if name and (match := CLASS_ROLE.fullmatch(role))
    ]:
        (match, name), *others = named
        role = "logits" if match[1] == "logit" else "probabilities"
        if others:
            return ClassColumns(role, None, {match[2]: name for match, name in named})
        return ClassColumns(role, name, {}, match[2])
    if columns.given.get("logits"):
        return ClassColumns("logits", columns.given["logits"], {})
    column = columns.choose("probabilities", usual.PROBABILITIES)
    by_class = {} if column else _class_columns(columns.table.name, columns.free, _PROBABILITY)
    return ClassColumns("probabilities", column, by_class)


def _rarer_classes(columns: Columns) -> ClassColumns:
    """These serve only a table that lacks other scores, since a model's own confidence need not come from them."""
    file, column = columns.table.name, columns.choose("logits", usual.LOGITS)
    logits = ClassColumns("logits", column, {} if column else _class_columns(file, columns.free, _LOGIT))
    if logits:
        return logits
    by_class = _class_columns(file, columns.free, _RARER_PROBABILITY)
    column = None if by_class else columns.choose("probabilities", usual.RARER_PROBABILITIES)
    return ClassColumns("probabilities", column, by_class)


def _class_columns(file: str, names: Sequence[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """Return columns such as prob_cat and prob_dog, by the name of their class."""
    matches = [match for name in names if (match := pattern.fullmatch(name)) and plain(name) != "pvalue"]
    found = _distinct(file, "class", ((match[match.lastindex or 0], match[0]) for match in matches))
    return found if len(found) > 1 else {}


def _distinct(file: str, what: str, found: Iterable[tuple[str, str]]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name, column in found:
        if name in columns:
            both = f"{quoted(columns[name])} and {quoted(column)}"
            raise InputError(f"{file}: the columns {both} are both for the {what} {quoted(name)}.\nRename one.")
        columns[name] = column
    return columns


def _flag_columns(columns: Columns, classes: Sequence[str]) -> dict[str, str]:
    """Return the class of each column that is named after one, if every class has exactly one such column."""
    for prefix in _FLAG_PREFIXES:
        found = [columns.called([prefix + plain(label)]) for label in classes]
        if all(len(names) == 1 for names in found) and len({names[0] for names in found}) == len(classes):
            return {names[0]: label for names, label in zip(found, classes, strict=True)}
    return {}


def _label_column(columns: Columns, block: Block, given: Mapping[str, str], judges: bool) -> str | None:
    """`judges` says whether the label is what tells right from wrong. If so, no rival column may contradict it."""
    ranks = [*usual.LABEL, *usual.RARER_LABEL]
    label = columns.choose("label", ranks if judges else usual.LABEL)
    if not label or not judges or "label" in given:
        return label
    # Beside a gold_label, the label is plainly somebody else's.
    names = set(names_in(ranks)) - ({"label", "labels"} if plain(label) in usual.LABEL[0] else set())
    labels = texts_of(block, label)
    for rival in (name for name in columns.free if name != label and plain(name) in names):
        if count := disagreements(labels, texts_of(block, rival), plain(rival) in _MAY_BE_UNRELATED):
            raise InputError(
                f"{columns.table.name}: the gold label could be {quoted(label)} or {quoted(rival)}, and they disagree "
                f"on {counted(count, 'row')}. Many tools call the model's own answer the label.\n"
                f"Choose with {_flag(given, {'label': rival})} or with {_flag(given, {'label': label})}"
            )
    return label


def disagreements(labels: Sequence[str], rivals: Sequence[str], may_be_unrelated: bool) -> int:
    """Count the rows on which two columns disagree. One may give the classes' names, and the other their numbers."""
    pairs = [
        (meaning(label), meaning(rival))
        for label, rival in zip(labels, rivals, strict=True)
        if not any(meaning(text) in UNLABELLED[:2] or is_missing_marker(text) for text in (label, rival))
    ]
    if not {label for label, _ in pairs}.isdisjoint(rival for _, rival in pairs):
        return sum(label != rival for label, rival in pairs)
    if may_be_unrelated:
        return 0
    rival_of, label_of = dict(pairs), {rival: label for label, rival in pairs}
    return sum(rival_of[label] != rival or label_of[rival] != label for label, rival in pairs)


def _require_way_to_judge(layout: ScoresLayout, columns: Columns) -> None:
    if layout.correct or layout.label_flags:
        return
    used = set(layout.roles.values())
    unused = [name for name in columns.free if name and name not in used]
    among = f" among: {listed(unused, 20)}" if unused else ""
    if layout.label and not layout.prediction and not layout.classes and not layout.top_k:
        gold = next((name for name in unused if plain(name) in names_in([*usual.LABEL, *usual.RARER_LABEL])), None)
        if gold and plain(layout.label) == "label":
            raise InputError(
                f"{layout.file}: has {quoted(layout.label)} and {quoted(gold)}, but no prediction.\n"
                f"If the first is the model's answer, use {layout.flag(prediction=layout.label, label=gold)}"
            )
        scores = next(iter(layout.confidences.values()))
        raise InputError(
            f"{layout.file}: has a label, but no prediction, probabilities or correct column{among}.\n"
            f"Name one with {layout.flag(prediction='NAME')} or with {layout.flag(correct='NAME')}\n"
            f"If {quoted(scores)} is the probability of class 1 of two, use {layout.flag(probabilities=scores)}"
        )
    if not layout.label and unused and not layout.given.keys() & {"label", LABEL_SET, "correct"}:
        log.info(
            "%s: has no label or correct column%s. Without labels there is no AUC.\nName one with %s or with %s",
            *(layout.file, among, layout.flag(label="NAME"), layout.flag(correct="NAME")),
        )
