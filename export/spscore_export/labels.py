"""The names of a classifier's outputs, from --labels or from a configuration that may contradict itself."""

import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from spscore.data.labels.synonyms import meanings
from spscore.errors import InputError, counted, listed

log = logging.getLogger("spscore.export")

YES_OR_NO = ("no", "yes")


def class_names(source: str, config: Any, given: Sequence[str] | None) -> tuple[str, ...]:
    """Return a name for each output, in order."""
    ids = sorted(config.id2label)
    stored, by_label2id = [str(config.id2label[number]) for number in ids], _label2id_order(config)
    if not given:
        _check_ids(source, ids, stored)
        _check_label2id(source, stored, by_label2id)
    elif len(given) != len(stored):
        raise InputError(
            f"--labels gives {counted(len(given), 'name')}, but {source} has {len(stored)} classes.\n"
            "Name each class once, in the order of the model's outputs."
        )
    elif _is_reordering(given, stored) and meanings(given) != meanings(by_label2id):
        log.warning(
            "--labels reorders the model's own (%s). It takes the order of the outputs, not a file's.", listed(stored)
        )
    names = given or stored
    if len(set(names)) < len(names):
        raise InputError(f"{source}: the labels repeat ({listed(names)}).\nGive distinct names with --labels.")
    return tuple(names)


def yes_or_no_names(source: str, given: Sequence[str] | None) -> tuple[str, ...]:
    """Return the names of the two classes of a model with one logit. The second is that of a high logit."""
    if given and (len(given) != 2 or given[0] == given[1]):
        raise InputError(
            f"--labels must give two different names, since {source} has one logit that says yes or no.\n"
            "Name the class of a low logit first, as in --labels irrelevant,relevant"
        )
    return tuple(given or YES_OR_NO)


def check_label_count(source: str, settings: Mapping[str, Any]) -> None:
    """transformers drops the names in id2label, without a word, if num_labels gives another number of classes."""
    names, count = list((settings.get("id2label") or {}).values()), settings.get("num_labels")
    if count not in (None, len(names)) and not are_placeholders(list(map(str, names))):
        log.warning(
            "%s: its num_labels is %s, and its id2label has %s, which are not used: %s.\n"
            "Name the outputs with --labels.",
            *(source, count, counted(len(names), "name"), listed(names)),
        )


def correct_id2label(outputs: int) -> str:
    return (
        f"Correct id2label in config.json, so that it names {outputs} classes, counting from 0. Delete any num_labels."
    )


def are_placeholders(names: Sequence[str]) -> bool:
    return all(name.removeprefix("LABEL_") == str(number) for number, name in enumerate(names))


def _check_ids(source: str, ids: list[int], names: list[str]) -> None:
    if ids == list(range(1, len(ids) + 1)):
        log.warning(
            "%s: its id2label counts from 1, and a model's outputs count from 0. They are taken to be, in order: %s.\n"
            "If that is wrong, name them with --labels.",
            *(source, listed(names)),
        )
    elif ids != list(range(len(ids))):
        raise InputError(
            f"{source}: its id2label has the ids {listed(ids)}, but a model's outputs count from 0 without gaps.\n"
            f"If the outputs are in the order of those ids, {naming(names)}"
        )


def _check_label2id(source: str, names: list[str], others: list[str]) -> None:
    """Training scripts read label2id, and pipelines read id2label, so either may be the one that was kept true."""
    if are_placeholders(others) or meanings(others) == meanings(names):
        return
    disagreement = f"{source}: its id2label ({listed(names)}) and its label2id ({listed(others)}) disagree"
    if len(others) != len(names):
        log.warning("%s. id2label is used, since it has a name for each output.", disagreement)
    elif are_placeholders(names):
        log.warning("%s, so the classes are numbered.\nIf label2id is right, %s", disagreement, naming(others))
    else:
        raise InputError(
            f"{disagreement}.\nIf id2label is right, {naming(names)}\nIf label2id is right, {naming(others)}"
        )


def _label2id_order(config: Any) -> list[str]:
    """Return label2id's names in the order of their ids. Of several names for one id, id2label's is preferred."""
    saved = config.label2id or {}
    pairs = list(saved.items()) if isinstance(saved, dict) else [(name, number) for number, name in enumerate(saved)]
    # Some scripts save id2label under both keys.
    if not any(_is_number(number) for _, number in pairs):
        pairs = [(name, number) for number, name in pairs]
    names: dict[int, str] = {}
    for name, number in pairs:
        if _is_number(number) and (int(number) not in names or name == config.id2label.get(int(number))):
            names[int(number)] = str(name)
    return [names[number] for number in sorted(names)]


def _is_number(value: object) -> bool:
    return re.fullmatch("-?[0-9]+", str(value)) is not None


def _is_reordering(names: Sequence[str], stored: Sequence[str]) -> bool:
    after, before = meanings(names), meanings(stored)
    return after != before and sorted(after) == sorted(before)


def naming(names: Sequence[str]) -> str:
    """Return the advice that gives the outputs these names."""
    if any("," in name or not name.isprintable() for name in names):
        return "write them in that order in config.json's id2label, counting from 0, and delete its label2id."
    return f"export with --labels={shlex.quote(','.join(names))}"
