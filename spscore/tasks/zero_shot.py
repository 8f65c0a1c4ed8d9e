"""Zero-shot classification (Yin et al. 2019): a softmax over each label's entailment logit.

The text is the premise, and each label, put into the prompt, is a hypothesis.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.columns import TEXT, Columns, find_columns, with_nested_fields
from spscore.data.dataset import Contents, Layout
from spscore.data.example import Chunk
from spscore.data.labels.gold import LabelReading
from spscore.data.labels.synonyms import meanings, spelling
from spscore.data.list_arrays import array_column, zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table
from spscore.data.unused_columns import TEXTS, unused_texts, warn_of_column
from spscore.errors import InputError, listed, quoted, storable
from spscore.store.conditions import Variant
from spscore.tasks.classification.layout import ClassificationLayout
from spscore.tasks.classification.task import CLASSIFICATION_TASK, ClassificationReader
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.choice import ClassChoice, chosen_classes
from spscore.tasks.probabilities import predicted
from spscore.tasks.prompt import Prompt
from spscore.tasks.protocol import Exported, Model, Reader, Runner, Task, model_columns
from spscore.tasks.spreads import of_one_logit, spread_of_options, variances_of

DEFAULT_PROMPT = "This example is {label}."
LABEL = "label"
MOST_LABELS = 1000


class ZeroShotLayout:
    """A row's texts are its own text, followed by its cell for each of the prompt's `fields`."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]) -> None:
        if options.columns.get("text2"):
            raise InputError(
                "--columns: a zero-shot classifier reads one text, since its second is the prompt.\n"
                f"To use that column, put {{{options.columns['text2']}}} in --prompt."
            )
        table = with_nested_fields(table, fields)
        further = [field for field in fields if field != "text"]
        named = dict(zip(further, find_columns(table, further, "--prompt"), strict=True))
        given = Columns(table, options.columns, ("text", "text2", "label", "verdict", "id"))
        if (label := given.given.get("label")) in named.values():
            raise InputError(f"--prompt names {quoted(label)}, which would show the model each row's gold label.")
        # A column such as "category" or "target" is not the gold label if the prompt is about it.
        hidden = set(named.values()) - {*given.given.values(), *given.candidates(TEXT)}
        others = replace(table, columns=tuple(name for name in table.columns if name not in hidden))
        self._layout = ClassificationLayout(others, replace(options, columns={**options.columns, "text2": ""}), classes)
        self.table = replace(self._layout.table, columns=(*self._layout.table.columns, *hidden))
        text = self._layout.roles["text"] or ""
        self._texts = [text, *(named.get(field, text) for field in fields)]
        self.roles = self._layout.roles | {f"{{{field}}}": column for field, column in named.items()}
        used = {*self.roles.values(), *options.keep}
        if "text2" not in options.columns and (unused := unused_texts(given, [text], used, TEXTS, any_long=True)):
            warn_of_column(
                table,
                f"the model is given {quoted(text)}, and not the text in {listed(map(quoted, unused))}.\n"
                f"To use it, put {{{unused[0]}}} in --prompt. If it is not needed, say so with --columns text2=",
            )

    def read(self, block: Block) -> Contents:
        return {**self._layout.read(block), "texts": zip_columns(list(map(block.texts, self._texts)), len(block))}

    def conclude(self) -> LabelReading:
        return self._layout.conclude()


class ZeroShotReader(Reader):
    header_roles = ClassificationReader.header_roles
    reads_files_of = (CLASSIFICATION_TASK.name,)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        layout = ZeroShotLayout(table, options, classes, fields)
        return layout.table, layout


class ZeroShotRunner(Runner):
    name = "zero-shot-classification"
    runs_on = (CLASSIFICATION_TASK.name,)
    takes_prompt = True

    def __init__(self, prompt: str = DEFAULT_PROMPT, labels: int = 1) -> None:
        self._prompt, self.inputs_per_row = Prompt.parse(prompt), labels

    @property
    def fields(self) -> Sequence[str]:
        return [name for name in dict.fromkeys(self._prompt.fields) if name != LABEL]

    def checked_prompt(self, model: Exported, prompt: str | None) -> str:
        if _entailment(model.labels) is None:
            raise InputError(
                f"{model.name}: is not an NLI model, which zero-shot classification needs: none of its labels "
                f"({listed(model.labels)}) is entailment.\n"
                "Leave out --labels and --prompt here. The model's own classes are named by `spscore export --labels`."
            )
        template = Prompt.parse(DEFAULT_PROMPT if prompt is None else prompt, unnamed=LABEL)
        if LABEL not in template.fields:
            raise InputError(
                f"--prompt {quoted(prompt, 200)} has no {{label}}, so every label would get the same hypothesis.\n"
                f"Write one such as --prompt '{DEFAULT_PROMPT}'"
            )
        return template.template

    def variant(self, model: Exported, labels: tuple[str, ...], prompt: str | None) -> Variant:
        prompt = self.checked_prompt(model, prompt)
        check_labels(labels, "zero-shot classification")
        return Variant(task=self.name, labels=labels, prompt=prompt)

    def bound(self, variant: Variant) -> "ZeroShotRunner":
        return ZeroShotRunner(variant.prompt or DEFAULT_PROMPT, len(variant.labels))

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        conditions, count = model.run.conditions, len(model.run.conditions.labels)
        rows, places = np.divmod(np.arange(len(chunk) * count), count)
        text, *cells = (pc.list_element(chunk["texts"], i).take(rows) for i in range(1 + len(self.fields)))
        values = dict(zip(self.fields, cells, strict=True)) | {LABEL: pa.array(conditions.labels).take(places)}
        encoded = model.encoder.encode_columns([text, self._prompt.filled(values)])
        entailment = _entailment(conditions.model_labels or ())
        assert entailment is not None
        outputs = model.score(encoded.sequences, rows, gradient=of_one_logit(entailment))
        logits, samples = outputs.logits[:, entailment].reshape(-1, count), None
        if outputs.samples is not None:
            samples = outputs.samples[..., entailment].reshape(len(chunk), count, -1).swapaxes(1, 2)
        ensemble = samples if conditions.predict == "ensemble" else None
        best, spread = predicted(logits, ensemble), None
        chosen = np.arange(len(chunk)) * count + best
        if model.spread:
            spread = spread_of_options(logits.ravel(), variances_of(outputs), np.full(len(chunk), count), best)
        return {
            "prediction": chosen_classes(logits, ensemble, model.run),
            **model_columns(
                array_column(logits),
                None if samples is None else array_column(samples),
                encoded.text_lengths[chosen],
                encoded.truncated.reshape(-1, count).sum(axis=1) > 0,
                None if outputs.states is None else outputs.states[chosen],
                spread,
            ),
        }


def check_labels(labels: Sequence[str], chooser: str) -> None:
    """Refuse --labels that cannot be chosen from. `chooser` names what would choose."""
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"{chooser} chooses from 2 to {MOST_LABELS:,} labels, and --labels gives {len(labels):,}.\n"
            "Name them, as in --labels sport,politics,business"
        )
    spellings = Counter(map(spelling, labels))
    if repeated := [label for label in labels if spellings[spelling(label)] > 1]:
        raise InputError(f"--labels gives one label twice: {listed(repeated)}.")
    if broken := [label for label in labels if storable(label) != label]:
        raise InputError(f"--labels: {quoted(broken[0])} is not valid Unicode.")


def _entailment(classes: Sequence[str]) -> int | None:
    found = meanings(classes)
    return found.index("entailment") if "entailment" in found else None


ZERO_SHOT_TASK = Task(ZeroShotReader(), ZeroShotRunner(), ClassChoice())
