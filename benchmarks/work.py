"""What the speed benchmark scores: the models, the rows, and the arithmetic that they take."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import transformers

import spscore
from benchmarks.contenders.peer import Texts
from benchmarks.contenders.serving import Setup
from benchmarks.fitted_head import with_fitted_head
from spscore.estimators import auto
from spscore.estimators.auto_validation import Validation
from spscore.store.atomic import replacing_folder
from spscore.store.bundle import MANIFEST, read_manifest
from spscore.store.calibrators import read_calibrator
from spscore.studies.rows import RowReader
from spscore.studies.study_file import FileEntry
from spscore.tasks.catalog import task_named

NLI_MODEL, SNLI = "cross-encoder/nli-MiniLM2-L6-H768", "snli/snli_1.0_test.jsonl.gz"
SENTIMENT_MODEL, IMDB = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "imdb_cad/orig/test.tsv"
QA_MODEL, SQUAD = "distilbert/distilbert-base-cased-distilled-squad", "squad1/dev-v1.1.part2.json"
TAGGING_MODEL, CONLL = "dslim/bert-base-NER", "conll/conllpp_test.txt"
DEBERTA, MODERNBERT, SST2 = "cross-encoder/nli-deberta-v3-small", "answerdotai/ModernBERT-base", "sst2/dev.tsv"
SPARE_ROWS = 128
"""Other rows than the timed ones, on which the peers are tuned and calibrated."""

Row = dict[str, Any]


@dataclass(frozen=True)
class Work:
    name: str
    model: str
    file: str
    rows: int
    tuning_rows: int
    passes: int = 0
    """The number of dropout passes."""
    least_same: float = 0.995
    most_auc_change: float = 0.1
    """What a contender must keep of fp32's predictions and AUC to be faithful."""
    over_fp32_peers: tuple[float, float] | None = None
    """For a model that is timed against fp32 peers alone: the least ratios to the fastest of them, in fp32 and int8."""
    backward: bool = False
    """Whether it times `mcd_linear` against spscore's own MaxProb, and no peer."""
    spare_file: str | None = None
    """Where the whole of `file` is timed, the spare rows are made of this file's sentences, ten to a row."""

    @property
    def method(self) -> str:
        return "mcd" if self.passes else "maxprob"

    @property
    def answers_questions(self) -> bool:
        return self.model == QA_MODEL


_AGAINST_PEERS = (
    Work("snli", NLI_MODEL, SNLI, 1000, 128),
    Work("imdb", SENTIMENT_MODEL, IMDB, 488, 32, spare_file=SST2),
    Work("squad", QA_MODEL, SQUAD, 1000, 32, least_same=0.98, most_auc_change=0.3),
    Work("mcd", NLI_MODEL, SNLI, 64, 64, passes=30),
    Work("deberta", DEBERTA, SNLI, 1000, 64, over_fp32_peers=(1.3, 2)),
    Work("modernbert", MODERNBERT, SST2, 744, 48, over_fp32_peers=(1, 2)),
)
_LINEAR_ROWS = {"snli": 1000, "imdb": 64, "squad": 100, "deberta": 500, "modernbert": 250}
PUBLIC = (
    *_AGAINST_PEERS,
    *(
        replace(work, name=f"{work.name}-linear", rows=_LINEAR_ROWS[work.name], backward=True)
        for work in _AGAINST_PEERS
        if not work.passes
    ),
)


def prepare_model(work: Work, folder: Path, data: Path) -> None:
    """Fills `folder` with the checkpoint and its bundle, unless it has them."""
    if not (folder / "checkpoint").exists():
        with replacing_folder(folder / "checkpoint") as draft:
            for part in _published(work, data):
                part.save_pretrained(draft)
    if not (folder / "bundle" / MANIFEST).exists():
        spscore.export(folder / "checkpoint", out=folder / "bundle")


def calibrate_auto(bundle: Path, rows: list[Row], precision: str, device: str) -> None:
    """Force `auto` to use its probes, which cost the most time. Its AUC then means nothing."""
    stored = read_calibrator(bundle, "auto")
    if stored is None or stored.conditions.precision != precision:
        with patch.object(auto, "MIN_ROWS", 0), patch.object(Validation, "gains", return_value=(True, "")):
            spscore.calibrate(rows[:SPARE_ROWS], model=bundle, method="auto", precision=precision, device=device)


def _published(work: Work, data: Path) -> tuple[Any, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(work.model)
    if work.model == MODERNBERT:
        return with_fitted_head(work.model, data), tokenizer
    heads = {QA_MODEL: "QuestionAnswering", TAGGING_MODEL: "TokenClassification"}
    kind = heads.get(work.model, "SequenceClassification")
    return getattr(transformers, f"AutoModelFor{kind}").from_pretrained(work.model), tokenizer


def rows_of(work: Work, data: Path, bundle: Path) -> tuple[list[Row], list[Row]]:
    """Return the timed rows and the spare ones, from a seeded sample of the labelled rows."""
    spare, generator, manifest = max(SPARE_ROWS, work.tuning_rows), random.Random(0), read_manifest(bundle)
    reader = RowReader(work.model, task_named(manifest.task), manifest.labels, 0)

    def shuffled(file: str) -> list[Row]:
        examples = list(reader.read(data / file, FileEntry(file=file), work.name, "", set()).examples)
        generator.shuffle(examples)
        return [_row(work, example.texts, example.gold or ()) for example in examples]

    rows = shuffled(work.file)
    if work.spare_file is None:
        return rows[: work.rows], rows[work.rows : work.rows + spare]
    sentences = shuffled(work.spare_file)
    texts = (" ".join(row["text"] for row in generator.sample(sentences, 10)) for _ in range(spare))
    return rows[: work.rows], [row | {"text": text} for row, text in zip(sentences, texts, strict=False)]


def _row(work: Work, texts: Sequence[str], gold: Sequence[str]) -> Row:
    if work.model == TAGGING_MODEL:
        return {"text": texts[0]}
    if work.answers_questions:
        return {"question": texts[0].strip(), "context": texts[1], "answers": list(gold)}
    return dict(zip(["premise", "hypothesis"] if len(texts) > 1 else ["text"], texts, strict=True), label=gold[0])


def write_rows(path: Path, rows: Sequence[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def operations(setup: Setup, file: Path) -> Callable[[bool], float]:
    """The layers' multiplications and additions for one pass over the file, padding left out.

    They are fewer for a graph that computes its last layer for the first token alone.
    """
    lengths = [len(one) for row in Texts(setup).read(file.read_bytes().splitlines())[1] for one in row]
    config = transformers.AutoConfig.from_pretrained(setup.path("checkpoint"))
    width, layers = config.hidden_size, config.num_hidden_layers
    weights = 4 * width**2 + 2 * width * (getattr(config, "intermediate_size", None) or config.hidden_dim)
    layer = sum(2 * weights * length + 4 * width * length**2 for length in lengths)
    return lambda first_only: (layers - 1) * layer + (2 * weights * len(lengths) if first_only else layer)
