"""The texts that lower precisions are made from and measured on: built-in ones, or a sample of the user's own."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from heapq import nsmallest
from pathlib import Path

from spscore.data.dataset import check_dataset
from spscore.data.example import Example
from spscore.data.labels.synonyms import is_nli
from spscore.data.options import ReadOptions
from spscore.engine.sequences import Tokens
from spscore.errors import InputError, counted
from spscore.store.bundle import Bundle
from spscore.tasks.catalog import open_any_table, task_named
from spscore.tasks.encoder import Encoder
from spscore_export import probes
from spscore_export.checkpoint import MULTIPLE_CHOICE, Checkpoint
from spscore_export.int8.texts import QUANTISING_TEXTS, TAGGING_TEXTS

FEWEST_ROWS, MOST_ROWS = 20, 400
OBSERVED_TOKENS, COMPARED_TOKENS = 2048, 8192
LONGEST_OBSERVED, LONGEST_COMPARED = 256, 400
"""Longer texts are cut, so that the agreement rests on at least twenty rows where the sample has them."""
PAIRS_FOR_ZERO_SHOT = (
    "For zero-shot use too, --sample needs pairs: name the texts' column premise, and add a column hypothesis "
    'that holds sentences such as "This example is sport."'
)

Row = Sequence[Sequence[str]]
"""A row's model inputs, each of one text or two. Only a question with options has more than one."""


@dataclass(frozen=True)
class Sample:
    """Rows of the user's file. No text that is observed has a part in the agreement."""

    name: str
    to_observe: Sequence[Row]
    to_compare: Sequence[Row]


def read_sample(path: Path, options: ReadOptions, checkpoint: Checkpoint) -> Sample:
    """Choose rows by their hashes, so that the choice is as good as random and does not depend on their order."""
    task = task_named(checkpoint.task)
    with ExitStack() as resources:
        table = open_any_table(path, options, resources, task)
        try:
            table, layout = task.layout(table, replace(options, ignore_gold=True), checkpoint.labels)
        except InputError as error:
            if is_nli(checkpoint.labels):
                raise InputError(f"{error}\n{PAIRS_FOR_ZERO_SHOT}") from error
            raise
        dataset = check_dataset(table, layout, options)
        # One row of each group, so that the two halves share no premise and no passage.
        chosen = _one_of_each_group(dataset.examples())
    if len(chosen) < FEWEST_ROWS:
        kind = "passage" if checkpoint.head.finds_spans else "first text" if len(chosen[0].texts) > 1 else "text"
        raise InputError(
            f"{dataset.name}: has {counted(len(chosen), f'different {kind}')}, and --sample needs {FEWEST_ROWS}.\n"
            f"Add rows with other {kind}s, or leave --sample out."
        )
    has_options = checkpoint.task == MULTIPLE_CHOICE
    rows = [[(one.texts[0], text) for text in one.texts[1:]] if has_options else [one.texts[:2]] for one in chosen]
    return Sample(path.name, rows[::2], rows[1::2])


def observed_inputs(bundle: Bundle, checkpoint: Checkpoint, sample: Sample | None) -> list[Tokens]:
    """Return the inputs to quantise from. Built-in texts make up for a sample that is small."""
    built_in = [[texts] for texts in (TAGGING_TEXTS if checkpoint.head.tags_tokens else QUANTISING_TEXTS)]
    encoder = Encoder.of(bundle, min(LONGEST_OBSERVED, bundle.manifest.max_length))
    rows = _encoded([*(sample.to_observe if sample else ()), *built_in], encoder, checkpoint, OBSERVED_TOKENS)
    return [tokens for row in rows for tokens in row]


def compared_inputs(bundle: Bundle, checkpoint: Checkpoint, sample: Sample | None) -> list[list[Tokens]]:
    """Return the inputs of each row that the agreement is measured on."""
    encoder = Encoder.of(bundle, min(LONGEST_COMPARED, bundle.manifest.max_length))
    return _encoded(sample.to_compare if sample else _probes(checkpoint), encoder, checkpoint, COMPARED_TOKENS)


def _one_of_each_group(examples: Iterable[Example]) -> list[Example]:
    """Return the first `MOST_ROWS` groups by their hashes, each as its row with the least hash."""
    chosen: dict[int, Example] = {}
    for example in examples:
        other = chosen.get(example.group_hash)
        if other is None or example.content_hash < other.content_hash:
            chosen[example.group_hash] = example
        if len(chosen) > 2 * MOST_ROWS:
            chosen = dict(nsmallest(MOST_ROWS, chosen.items()))
    return [example for _, example in nsmallest(MOST_ROWS, chosen.items())]


def _probes(checkpoint: Checkpoint) -> list[Row]:
    if checkpoint.head.per_token:
        rows = probes.questions_for_agreement() if checkpoint.head.finds_spans else probes.sentences_for_agreement()
    else:
        rows = probes.for_agreement()
    size = probes.OPTIONS if checkpoint.task == MULTIPLE_CHOICE else 1
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _encoded(rows: Sequence[Row], encoder: Encoder, checkpoint: Checkpoint, budget: int) -> list[list[Tokens]]:
    """Encode rows until they hold `budget` tokens. Leave out those with a token that only the tokenizer has."""
    encoded: list[list[Tokens]] = []
    for row in rows:
        inputs = list(map(encoder.encode_one, row))
        if all(tokens.ids.max() < checkpoint.config.vocab_size for tokens in inputs):
            encoded.append(inputs)
            if (budget := budget - min(sum(map(len, inputs)), LONGEST_COMPARED)) <= 0:
                break
    return encoded
