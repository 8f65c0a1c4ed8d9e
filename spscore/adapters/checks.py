"""Checks for a likely mistake in a table's columns. They run once the dump is made, and never change a number."""

import logging
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.adapter import Adapter, Judged
from spscore.adapters.answers import AnswerAdapter
from spscore.adapters.cells import SUM_TOLERANCE, number_in, texts_of
from spscore.adapters.class_scores import ClassScoresAdapter, has_one_order, reading_as, single_score_flag
from spscore.adapters.compared_labels import ComparedLabels
from spscore.adapters.harness import HarnessAdapter
from spscore.adapters.roles import PREDICTED_CLASS, PREDICTED_LABEL, UNCERTAINTY, ScoresLayout, disagreements
from spscore.adapters.rows import named_rows
from spscore.adapters.score_table import ScoreTable
from spscore.adapters.token_logprobs import UNLIKELY
from spscore.arrays import Bools, Floats, Ints
from spscore.data import score_columns as usual
from spscore.data.columns import Columns, names_in, plain
from spscore.data.labels.synonyms import is_missing_marker, meaning, spelling
from spscore.data.score_columns import CONFIDENCE
from spscore.data.source import places
from spscore.data.table import Block
from spscore.data.unused_columns import MOST_COLUMNS, gold_candidates
from spscore.errors import InputError, counted, listed, quoted
from spscore.metrics.curve import Ranking
from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.checks import FEW_ROWS, ROWS_PER_CLASS, check_named_order, check_verdicts
from spscore.tasks.classification.annotations import rejects_rows

log = logging.getLogger(__name__)


BEYOND_NOISE = 3
"""In standard errors."""

_DOUBT = re.compile(r"uncertain|entropy|varian|perplex|dist(ance)?$|loss|error|risk|nll|ppl|std", re.IGNORECASE)
WEIGHTS = ("weight", "weights", "sampleweight", "count", "frequency", "freq")
SYSTEMS = ("model", "modelname", "method", "estimator", "system", "checkpoint", "run", "seed", "epoch")
_CONFIDENCE = re.compile(r".+[_ .]conf(idence)?", re.IGNORECASE)


def check_table(judged: Judged) -> str | None:
    """Run every check that applies to the adapter, and then those that a model's run gets too."""
    _check_classes_option(judged)
    for kinds, check in CHECKS:
        if isinstance(judged.adapter, kinds):
            check(judged)
    if output := judged.adapter.output:
        return check_verdicts(DumpStream.of(judged.dump), output, judged.reading)
    return None


def _check_classes_option(judged: Judged) -> None:
    adapter = judged.adapter
    if adapter.options.classes and not (adapter.layout.classes and adapter.layout.classes.names):
        raise InputError(
            f"{adapter.table.name}: has no probability or logit for every class, so --classes has nothing to name.\n"
            "Leave it out, or name such a column with --columns probabilities=NAME or logits=NAME."
        )


def _report(problem: str, is_certain: bool, override: str) -> None:
    """Refuse a figure that is known to be wrong, with the flag that overrides, and warn of one that only may be."""
    if is_certain:
        raise InputError(f"{problem}\n{override}")
    log.warning("%s", problem)


def _check_confidences(judged: Judged) -> None:
    """Refuse or warn of a confidence that is really one class's probability, or an uncertainty."""
    dump, layout = judged.dump, judged.adapter.layout
    if layout.is_own_output:
        return
    predicted, labelled = _predicted_class(dump), dump.labelled
    correct = dump.correct[labelled]
    for method, column in layout.confidences.items():
        values = dump.table["conf_" + method].to_numpy()
        if column == layout.uncertainty:
            if _trend(values[labelled], correct) < -BEYOND_NOISE:
                raise InputError(
                    f"{layout.file}: {quoted(column)} is lower for mistakes, so it is no uncertainty.\n"
                    f"Use {layout.flag(confidence=column)}"
                )
        elif predicted is not None and _decides(values[predicted == 0], values[predicted == 1]):
            _report_one_class(dump, layout, column, values, predicted)
        elif _is_right_at_both_ends(values[labelled], correct):
            low = values[labelled] < 0.5
            _report(
                f"{layout.file}: predictions are right at both ends of {quoted(column)} and wrong near 0.5, so it "
                "looks like one class's probability and not a confidence.\n"
                "If so, replace each p with the larger of p and 1 - p.",
                _is_assumed(layout, column) and _trend(values[labelled][low], correct[low]) < -BEYOND_NOISE,
                f"If it is a confidence, use {layout.flag(confidence=column)}",
            )
        elif _rises_with_mistakes(column, values[labelled], correct):
            _report_uncertainty(judged, column, _trend(values[labelled], correct) < -BEYOND_NOISE)


def _is_assumed(layout: ScoresLayout, column: str) -> bool:
    """Return whether a column is the table's confidence by its name alone. One method of several may just be bad."""
    is_main = column == layout.confidences.get("confidence") or (len(layout.confidences) == 1 and not layout.classes)
    return is_main and not layout.given.get("confidence")


def _report_uncertainty(judged: Judged, column: str, is_beyond_noise: bool) -> None:
    layout = judged.adapter.layout
    has_role = isinstance(judged.adapter, ScoreTable) and not layout.uncertainty
    remedy = f"use {layout.flag(**{UNCERTAINTY: column})}" if has_role else "negate it."
    is_called_so = bool(_DOUBT.search(column))
    _report(
        f"{layout.file}: {quoted(column)} looks like an uncertainty, which is higher for mistakes, but is measured as "
        f"a confidence.\nIf so, {remedy}",
        is_beyond_noise and (is_called_so or _is_assumed(layout, column)),
        "To measure it as it is, " + ("rename it." if is_called_so else f"use {layout.flag(confidence=column)}"),
    )


def _check_copied_labels(judged: Judged) -> None:
    """Warn if no prediction is wrong, while another column holds the same classes and disagrees."""
    dump, block, layout = judged.dump, judged.block, judged.adapter.layout
    if not layout.label or layout.correct or "label" in layout.given or not dump.correct[dump.labelled].all():
        return
    labels, used = list(map(meaning, texts_of(block, layout.label))), set(layout.roles.values())
    classes = set(labels) - {""}
    for name in (name for name in block.columns if name and name not in used and len(classes) > 1):
        others = list(map(meaning, texts_of(block, name)))
        agreed = sum(label == other for label, other in zip(labels, others, strict=True))
        if set(others) - {""} == classes and ROWS_PER_CLASS <= agreed < sum(map(bool, others)):
            log.warning(
                "%s: %s always equals the prediction, so it may be the model's own answer.\n"
                "If %s is the gold label, use %s",
                *(layout.file, quoted(layout.label), quoted(name), layout.flag(label=name)),
            )
            return


def _check_second_prediction(judged: Judged) -> None:
    block, layout = judged.block, judged.adapter.layout
    columns = Columns(
        judged.adapter.table, {role: name for role, name in layout.given.items() if name}, list(layout.given)
    )
    if (
        not layout.prediction
        or layout.correct
        or layout.given.keys() & {"prediction", PREDICTED_CLASS, PREDICTED_LABEL}
    ):
        return
    predictions = texts_of(block, layout.prediction)
    for rival in columns.called(names_in([*usual.PREDICTION, *usual.RARER_PREDICTION])):
        if count := disagreements(predictions, texts_of(block, rival), may_be_unrelated=False):
            log.warning(
                "%s: %s is taken as the prediction, and %s disagrees on %s.\nTo judge that instead, use %s",
                *(layout.file, quoted(layout.prediction), quoted(rival), counted(count, "row")),
                layout.flag(prediction=rival),
            )


def _check_vocabulary(judged: Judged) -> None:
    if isinstance(gold := judged.adapter.gold, ComparedLabels) and not judged.adapter.layout.correct:
        gold.check(judged.rows, judged.compared)


def _check_stated_verdicts(judged: Judged) -> None:
    """Warn where the correct column contradicts the prediction and the label. Free text may be right yet unequal."""
    adapter, block, layout = judged.adapter, judged.block, judged.adapter.layout
    if not layout.correct:
        return
    has_classes = adapter.gold.has_classes if isinstance(adapter.gold, ComparedLabels) else True
    if len(lines := block.lines[_contradicted(judged, has_classes)]):
        log.warning(
            "%s: %s contradicts the prediction and the label on %s (%s), and is what counts.\n"
            "To compare those instead, use %s",
            *(
                layout.file,
                quoted(layout.correct),
                counted(len(lines), "row"),
                places(adapter.table.unit, lines.tolist(), 5),
            ),
            layout.flag(correct=""),
        )
    if missing := sum(map(is_missing_marker, texts_of(block, layout.correct))):
        message = "%s: %s is marked as missing on %s, which count as unlabelled."
        log.warning(message, layout.file, quoted(layout.correct), counted(missing, "row"))
    if adapter.options.label_map or adapter.options.out_of_scope:
        message = "%s: %s says which rows are right, so --label-map and --out-of-scope change no verdict."
        log.warning(message, layout.file, quoted(layout.correct))


def _check_metric(judged: Judged) -> None:
    layout, blank = judged.adapter.layout, judged.dump.table["correct"].null_count
    if layout.correct and blank:
        message = "%s: %s has no value on %s, which count as unlabelled."
        log.warning(message, layout.file, layout.correct, counted(blank, "row"))
    if _contradicted(judged, has_classes=True).any():
        log.warning(
            "%s: %s does not always agree with the option that the log-likelihoods favour, so this task may choose "
            "in another way than the confidence assumes.",
            *(layout.file, layout.correct),
        )


def _contradicted(judged: Judged, has_classes: bool) -> Bools:
    stated = judged.dump.table["correct"].combine_chunks()
    if pa.types.is_floating(stated.type):
        # Partial credit contradicts no comparison.
        stated = pc.if_else(pc.is_in(stated, pa.array([0.0, 1.0])), stated.cast(pa.bool_()), None)
    differs = pc.not_equal(stated, judged.compared) if has_classes else pc.and_not(judged.compared, stated)
    return np.asarray(differs.fill_null(False))


def _check_class_scores(judged: Judged) -> None:
    adapter, layout = judged.adapter, judged.adapter.layout
    assert isinstance(adapter, ClassScoresAdapter)
    logits, probabilities = adapter.scores.logits[judged.rows], adapter.scores.probabilities[judged.rows]
    add_up = layout.classes.role == "logits" and abs(logits.sum(axis=1) - 1).max() <= SUM_TOLERANCE
    if add_up and len(logits) > 1 and logits.min() >= 0:
        roles = {f"logit_{name}": column for name, column in layout.classes.by_class.items()}
        roles = roles or {"logits": layout.classes.listed or "NAME"}
        _report(
            f"{layout.file}: the logits of each row add up to 1, as probabilities do.\n"
            f"If they are probabilities, {reading_as(layout, 'probabilities', 'p_')}",
            layout.given.keys().isdisjoint(roles),
            f"If they are logits, use {layout.flag(**roles)}",
        )
    given, classes = [adapter.given[row] for row in judged.rows.tolist()], set(adapter.classes)
    if outside := [name for name in given if name and name not in classes]:
        log.warning(
            "%s: the prediction is out of scope (%s) on %s. They count as mistakes, at the largest probability.",
            *(layout.file, listed(sorted(set(outside)), 4), counted(len(outside), "row")),
        )
    if 0 < (blank := given.count("")) < len(given):
        message = "%s: there is no prediction on %s, so the likeliest class is taken."
        log.warning(message, layout.file, counted(blank, "row"))
    if (unlikely := int((judged.dump.array("conf_maxprob") < probabilities.max(axis=1)).sum())) > len(given) / 2:
        _report(
            f"{layout.file}: the prediction is not the likeliest class on {unlikely:,} of {len(given):,} rows.\n"
            f"Check the order of the classes ({listed(adapter.classes)}), which --classes gives.",
            len(given) >= FEW_ROWS and layout.given.keys().isdisjoint({"prediction", PREDICTED_CLASS, PREDICTED_LABEL}),
            f"If the predictions were chosen in another way, use {layout.flag(prediction=layout.prediction or '')}",
        )


def _check_numbered_labels(judged: Judged) -> None:
    """Refuse labels that are numbers, where the rows give their classes by rank and so in no order to count in."""
    adapter, found = judged.adapter, judged.adapter.layout.classes
    if not found.ranked or found.names or not judged.reading.by_position or judged.reading.is_mapped:
        return
    if all(name == f"LABEL_{number}" or name == str(number) for number, name in enumerate(adapter.classes)):
        return
    if not has_one_order(found.ranked.rows(judged.block)):
        raise InputError(
            f"{adapter.table.name}: its labels are numbers, and its scores are sorted by rank, so nothing says which "
            f"of its classes ({listed(adapter.classes)}) has which number.\nName them in order, with --classes A,B,..."
        )


def _check_given_order(judged: Judged) -> None:
    """Labels that are numbers count in the scores' own order, whatever the classes are called."""
    adapter = judged.adapter
    if (
        adapter.classes
        and judged.dump.labelled.any()
        and adapter.gold
        and not judged.reading.by_position
        and _names_positions(judged)
    ):
        check_named_order(DumpStream.of(judged.dump), adapter.output, adapter.options.label_map)


def _names_positions(judged: Judged) -> bool:
    """Return whether the classes' order gave the scores their names. It only sorts scores that have their own."""
    found = judged.adapter.layout.classes
    if not found.names or found.scored_class:
        return False
    own = list(found.by_class)
    if found.ranked:
        own = list(found.ranked.rows(judged.block.take(np.arange(1)))[0] or ())
    elif all(column.isdecimal() for column in found.by_class.values()):
        own = list(found.by_class.values())
    return set(map(spelling, own)) != set(map(spelling, found.names))


def _check_answers(judged: Judged) -> None:
    adapter, dump, block = judged.adapter, judged.dump, judged.block
    assert isinstance(adapter, AnswerAdapter)
    ids = [text.strip() for text in texts_of(block, adapter.layout.id)] if adapter.layout.id else [""] * len(block)
    logprobs = (adapter.logprobs[row] for row in judged.rows.tolist())
    if rows := [row for row, values in enumerate(logprobs) if values is not None and values.min() <= UNLIKELY]:
        log.warning(
            "%s: a token was too unlikely for its probability to be recorded in %s, which rank last: %s.",
            *(dump.name, counted(len(rows), "row")),
            named_rows([ids[row] or places(adapter.table.unit, [int(block.lines[row])], 1) for row in rows]),
        )
    if repeated := [name for name, count in Counter(filter(None, ids)).items() if count > 1]:
        message = "%s: has several answers for %s, and all are measured: %s."
        log.warning(message, dump.name, counted(len(repeated), "id"), named_rows(repeated))
    if dump.has_recorded("f1") and dump.labelled.sum() >= FEW_ROWS and not adapter.options.gold:
        labelled = dump.table.select(["prediction", "gold_answers"]).filter(dump.labelled).to_pylist()
        if all(row["gold_answers"] == [row["prediction"]] for row in labelled):
            log.warning(
                "%s: every gold answer is the model's answer to the letter, so that column may be the model's own.\n"
                "If so, name the gold answers with --columns answers=NAME, or join them with --gold FILE.",
                dump.name,
            )


def _check_unused_columns(judged: Judged) -> None:
    """These have no role, but may change what the figures mean."""
    block, layout = judged.block, judged.adapter.layout
    if layout.is_own_output:
        return
    columns, used = Columns(judged.adapter.table, {}, ()), {*layout.roles.values()}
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


def _predicted_class(dump: Dump) -> Ints | None:
    """Return 0 or 1 for each row's prediction, or -1 if it is unknown. Return None unless there are two classes."""
    name = "prediction" if dump.has("prediction") else "label"
    if not dump.has(name) or (name == "label" and dump.is_graded):
        return None
    encoded = dump.texts(name).fill_null("").dictionary_encode()
    keys = list(map(meaning, encoded.dictionary.to_pylist()))
    classes = sorted(set(keys) - {"", "-"})
    if len(classes) != 2:
        return None
    codes = np.array([classes.index(key) if key in classes else -1 for key in keys])[encoded.indices.to_numpy()]
    return codes if name == "prediction" else np.where(dump.labelled & (codes >= 0), codes ^ ~dump.correct, -1)


def _decides(first: Floats, second: Floats) -> bool:
    """Return whether a threshold on the values tells nearly all of one predicted class from the other."""
    if not len(first) or not len(second):
        return False
    low, high = sorted((first, second), key=np.median)
    # The likelier of two classes cannot have a probability below one half.
    if len(low) > 2 and low.min() >= 0 and high.max() <= 1 and min((low < 0.5).mean(), (high >= 0.5).mean()) >= 0.9:
        return True
    values = np.concatenate([low, high])
    auroc = _auroc(values, np.arange(len(values)) >= len(low))
    return (
        auroc >= 0.99 and len(low) >= ROWS_PER_CLASS and len(high) >= (ROWS_PER_CLASS if np.median(low) >= 0.5 else 1)
    )


def _report_one_class(dump: Dump, layout: ScoresLayout, column: str, values: Floats, predicted: Ints) -> None:
    problem = (
        f"{layout.file}: {quoted(column)} decides the prediction, so it looks like one class's probability and not a "
        "confidence.\n"
    )
    role = "logits" if values.min() < 0 else "probabilities"
    predictions = dump.texts("prediction").fill_null("").to_pylist() if dump.has("prediction") else []
    remedy = f"If it is, use {single_score_flag(layout, role, column, predictions, values)}"
    if layout.classes or (role == "probabilities" and values.max() > 1):
        remedy = "If it is, give the predicted class's probability in its place."
    low, high = sorted((values[predicted == 0], values[predicted == 1]), key=np.median)
    is_certain = bool(layout.prediction) and min(len(low), len(high)) >= ROWS_PER_CLASS and low.max() <= high.min()
    # The likelier of two classes cannot be below one half. Short of that, a column called a confidence may be one.
    is_impossible = 0 <= low.min() <= low.max() <= 0.5 <= high.min() <= high.max() <= 1 and low.min() < low.max()
    is_certain = is_certain and _is_assumed(layout, column) and (plain(column) in CONFIDENCE[-1] or is_impossible)
    _report(problem + remedy, is_certain, f"If it is a confidence, use {layout.flag(confidence=column)}")


def _is_right_at_both_ends(values: Floats, correct: Bools) -> bool:
    low = values < 0.5
    if not low.any() or values.min() < 0 or values.max() > 1:
        return False
    falls, rises = -_trend(values[low], correct[low]), _trend(values[~low], correct[~low])
    # A confidence below one half should be wrong more often than right.
    surplus = (correct[low].mean() - 0.5) * 2 * np.sqrt(low.sum())
    return bool(rises > 0 and falls > 0 and (falls > BEYOND_NOISE or (surplus > BEYOND_NOISE and falls > 1.5)))


def _rises_with_mistakes(column: str, values: Floats, correct: Bools) -> bool:
    trend = _trend(values, correct)
    if not _DOUBT.search(column):
        return trend < -BEYOND_NOISE
    return trend < 0 or (trend == 0 and not column.lower().startswith("conf"))


def _trend(values: Floats, correct: Bools) -> float:
    """Return how far the AUROC is above one half, in standard errors under chance (Mann and Whitney's test)."""
    right, wrong = int(correct.sum()), int((~correct).sum())
    if not right or not wrong:
        return 0
    return float((_auroc(values, correct) - 0.5) / np.sqrt((right + wrong + 1) / (12 * right * wrong)))


def _auroc(values: Floats, positive: Bools) -> float:
    return Ranking.of(values).curve((~positive).astype(np.float64)).auroc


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


CHECKS: tuple[tuple[type[Adapter] | tuple[type[Adapter], ...], Callable[[Judged], None]], ...] = (
    (ScoreTable, _check_second_prediction),
    (ScoreTable, _check_vocabulary),
    (ScoreTable, _check_stated_verdicts),
    (ScoreTable, _check_numbered_labels),
    (ClassScoresAdapter, _check_class_scores),
    (ScoreTable, _check_given_order),
    ((ScoreTable, AnswerAdapter), _check_confidences),
    (ScoreTable, _check_copied_labels),
    (ScoreTable, _check_unused_columns),
    (AnswerAdapter, _check_answers),
    (HarnessAdapter, _check_metric),
)
