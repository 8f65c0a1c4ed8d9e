"""A task with a kind of output that spscore has never heard of, added with one line in the catalogue."""

import json
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import spscore
from spscore.data.labels.gold import GoldPolicy, LabelReading
from spscore.data.list_arrays import array_column, first_items, zip_columns
from spscore.store.conditions import Variant
from spscore.tasks import catalog
from spscore.tasks.kinds.base import ProductKind, verdict_columns
from spscore.tasks.probabilities import Factors, softmax
from spscore.tasks.protocol import Reader, Runner, Task, model_columns
from tests import tiny


class Ranking(ProductKind):
    """An order of all the classes. It is right if it keeps the gold's order, which may leave classes out."""

    def judge(self, outputs, gold, run):
        def keeps_order(prediction, wanted):
            return wanted and all(prediction.index(a) < prediction.index(b) for a, b in pairwise(wanted))

        orders = pc.split_pattern(outputs["prediction"], ">").to_pylist()
        correct = pa.array(map(keeps_order, orders, gold.to_pylist()), pa.bool_())
        return verdict_columns({"label": pc.binary_join(gold, ">"), "correct": correct}, outputs)

    def factors(self, dump):
        """Plackett and Luce: each place is one choice among the classes that are left."""
        logits = -np.sort(-dump.padded("logits", 0))
        places = logits.shape[1] - 1
        left = [np.pad(softmax(logits[:, place:]), [(0, 0), (0, place)]) for place in range(places)]
        choices = np.stack(left, axis=1).reshape(-1, logits.shape[1])
        return Factors(choices, np.full(len(dump), places), np.zeros(len(choices), np.int64))

    def sampled_factors(self, dump, passes):
        raise NotImplementedError

    def features(self, dump):
        return self.factors(dump).of_chosen.reshape(len(dump), -1)


class OrderLayout:
    def __init__(self, options):
        self.roles, self._policy = {"a": "premise", "b": "hypothesis", "gold": "order", "id": None}, GoldPolicy(options)

    def read(self, block):
        texts = zip_columns([block.texts("premise"), block.texts("hypothesis")], len(block))
        gold = [None if self._policy.is_unlabelled(cell) else cell.split(">") for cell in block.cells("order")]
        return {"texts": texts, "group": texts, "gold": pa.array(gold, pa.list_(pa.string()))}

    def conclude(self):
        return LabelReading()


class OrderReader(Reader):
    header_roles = (["premise"], ["hypothesis"], ["order"])
    reads_files_of = ("text-classification",)

    def layout(self, table, options, classes, fields):
        return table, OrderLayout(options)


class BothOrders(Runner):
    """Calls the model twice, with the texts in each order, and adds up the logits."""

    name = "ranking"
    runs_on = ("text-classification",)

    def variant(self, model, labels, prompt):
        return Variant(task=self.name)

    def run(self, chunk, model):
        texts, rows = [first_items(chunk["texts"]), pc.list_element(chunk["texts"], 1)], np.arange(len(chunk))
        encoded = [model.encoder.encode_columns(columns) for columns in (texts, texts[::-1])]
        logits = sum(model.score(one.sequences, rows, share=0.5).logits for one in encoded)
        orders = pa.array(map(">".join, np.array(model.run.conditions.labels)[np.argsort(-logits)]))
        columns = model_columns(array_column(logits), None, encoded[0].text_lengths, encoded[0].truncated, None)
        return {"prediction": orders} | columns


@pytest.fixture(autouse=True)
def _ranking_task(monkeypatch):
    tasks = (Task(OrderReader(), BothOrders(), Ranking()), *catalog.TASKS)
    for module in ("catalog", "files", "variants"):
        monkeypatch.setattr(f"spscore.tasks.{module}.TASKS", tasks)


@pytest.fixture(scope="module")
def truth(checkpoint):
    """Rows, and by PyTorch the probability of each one's order. The likelier half are right; one is unlabelled."""
    pairs = tiny.pairs(121)
    swapped = [{"premise": row["hypothesis"], "hypothesis": row["premise"]} for row in pairs]
    logits = sum(tiny.pytorch_logits(checkpoint, some).double() for some in (pairs, swapped))
    weights, orders = (values.tolist() for values in logits.exp().sort(descending=True))
    probabilities = [a / (a + b + c) * b / (b + c) for a, b, c in weights]
    right = (np.array(probabilities) > np.median(probabilities[1:])).tolist()
    ends = [(tiny.NLI[order[0]], tiny.NLI[order[-1]]) for order in orders]
    cells = [">".join(pair if is_right else pair[::-1]) for pair, is_right in zip(ends, right, strict=True)]
    rows = [row | {"order": cell} for row, cell in zip(pairs, ["NA", *cells[1:]], strict=True)]
    return rows, probabilities, [None, *right[1:]]


@pytest.mark.usefixtures("small_forests")
def test_a_new_kind_of_output_is_scored_calibrated_and_evaluated(own_bundle, truth, cli):
    rows, probabilities, right = truth
    spscore.calibrate(rows, model=own_bundle, task="ranking", target_coverage=0.5)
    scored = spscore.score(rows, model=own_bundle, task="ranking", out="ranked.parquet")
    assert scored.table["correct"].to_pylist() == right
    assert scored.table["conf_maxprob"].to_pylist() == pytest.approx(probabilities, abs=1e-4)
    abstains = scored.table["abstain"].take(np.argsort(probabilities)).to_pylist()
    assert (abstains[:59], abstains[62:]) == ([True] * 59, [False] * 59)

    result = json.loads(cli("eval", "ranked.parquet", "--method", "entropy,calib_c", "--json").out)
    assert (result["labelled"], result["accuracy"], result["methods"]["maxprob"]["auroc"]) == (120, 0.5, 1)
    assert min(result["methods"][name]["auroc"] for name in ("entropy", "calib_c")) > 0.8
