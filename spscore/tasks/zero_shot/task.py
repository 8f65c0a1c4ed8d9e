"""Zero-shot classification (Yin et al. 2019): a softmax over each label's entailment logit.

The text is the premise, and each label, put into the prompt, is a hypothesis.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.columns import Columns
from spscore.data.example import Chunk
from spscore.data.labels.synonyms import meanings, spelling
from spscore.data.layout import Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted, storable
from spscore.store.conditions import Variant
from spscore.tasks.classification.task import Classification, classified
from spscore.tasks.model import Model, array_column, model_columns
from spscore.tasks.probabilities import predicted
from spscore.tasks.prompt import Prompt
from spscore.tasks.protocol import Exported
from spscore.tasks.zero_shot.layout import ZeroShotLayout

DEFAULT_PROMPT = "This example is {label}."
LABEL = "label"
MOST_LABELS = 1000


class ZeroShot(Classification):
    name = "zero-shot-classification"
    training_roles = ()
    reads_files_of = (Classification.name,)
    runs_on = (Classification.name,)
    takes_prompt = True

    def __init__(self, prompt: str = DEFAULT_PROMPT, labels: int = 1) -> None:
        self._prompt, self.inputs_per_row = Prompt.parse(prompt), labels
        self._fields = [name for name in dict.fromkeys(self._prompt.fields) if name != LABEL]

    def recognises(self, columns: Columns) -> bool:
        return False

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

    def bound(self, variant: Variant) -> "ZeroShot":
        return ZeroShot(variant.prompt or DEFAULT_PROMPT, len(variant.labels))

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        layout = ZeroShotLayout(table, options, classes, self._fields)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        conditions, count = model.run.conditions, len(model.run.conditions.labels)
        rows, places = np.divmod(np.arange(len(chunk) * count), count)
        text, *cells = (pc.list_element(chunk["texts"], i).take(rows) for i in range(1 + len(self._fields)))
        values = dict(zip(self._fields, cells, strict=True)) | {LABEL: pa.array(conditions.labels).take(places)}
        encoded = model.encoder.encode_columns([text, self._prompt.filled(values)])
        outputs, entailment = model.score(encoded.sequences, rows), _entailment(conditions.model_labels or ())
        logits, samples = outputs.logits[:, entailment].reshape(-1, count), None
        if outputs.samples is not None:
            samples = outputs.samples[..., entailment].reshape(len(chunk), count, -1).swapaxes(1, 2)
        ensemble = samples if conditions.predict == "ensemble" else None
        chosen = np.arange(len(chunk)) * count + predicted(logits, ensemble)
        return {
            **classified(logits, ensemble, chunk["gold"], model.run),
            **model_columns(
                array_column(logits),
                None if samples is None else array_column(samples),
                encoded.text_lengths[chosen],
                encoded.truncated.reshape(-1, count).sum(axis=1) > 0,
                None if outputs.states is None else outputs.states[chosen],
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
