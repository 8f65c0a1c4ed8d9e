"""The seeded files that are timed, and the models' bundles. Each is made when it is first needed, and then kept."""

import csv
import datetime
import json
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.features.checkouts import Call, Checkout
from spscore.store.atomic import replacing_file, replacing_folder
from spscore.store.hashes import file_hash, record_hash

TINY_BERT, MINILM = "cross-encoder/ms-marco-TinyBERT-L2-v2", "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "tagging": "dslim/bert-base-NER",
    "zero-shot": "cross-encoder/nli-MiniLM2-L6-H768",
    "multi-label": MINILM,
}
MULTI_LABELS = 28
CLASSES = ("billing", "delivery", "refund")
TEAMS = 20
WORDS = (  # noqa: SIM905
    "the a my our your this that and but because after before with without for from to in on of was is has had will "
    "not never very still again order parcel card bank price film story actor hotel room phone screen week morning "
    "office arrived charged broke wanted called paid loved missed found sent late good bad slow kind wrong great "
    "empty new London Paris Berlin Maria John Smith Google Siemens Monday"
).split()

Row = dict[str, Any]


class Inputs:
    def __init__(self, cache: Path, this: Checkout) -> None:
        self._cache, self._this = cache, this
        self._folder = cache / "inputs"
        self._folder.mkdir(parents=True, exist_ok=True)

    def texts(self, rows: int) -> Path:
        return self._file(f"texts-{rows}.jsonl", lambda path: _write_json_lines(path, _texts(rows)))

    def repeated_texts(self, rows: int) -> Path:
        """Ten copies of `texts`, one after another."""
        return self._file(f"repeated-{rows}.jsonl", lambda path: _write_json_lines(path, 10 * list(_texts(rows))))

    def labelled_texts(self, rows: int) -> Path:
        labelled = ({**row, "label": "POSITIVE" if "good" in row["text"] else "NEGATIVE"} for row in _texts(rows))
        return self._file(f"labelled-{rows}.jsonl", lambda path: _write_json_lines(path, labelled))

    def table(self, rows: int, suffix: str) -> Path:
        write = {"csv": _write_csv, "jsonl": _write_json_lines, "xlsx": _write_workbook}[suffix]
        return self._file(f"table-{rows}.{suffix}", lambda path: write(path, _scored_tickets(rows)))

    def dump(self, rows: int, model: int = 0, labelled: bool = True) -> Path:
        """Two models' dumps have the same tickets, and scores that differ a little."""
        path = self._folder / f"dump-{rows}-{model}-{'labelled' if labelled else 'unlabelled'}.parquet"
        if not path.exists():
            table = path.with_suffix(".csv")
            _write_csv(table, _scored_tickets(rows, model, labelled))
            self._this.as_process(Call("spscore.eval", [table], {"out": path}))
            table.unlink()
        return path

    def responses(self, rows: int) -> Path:
        return self._file(f"responses-{rows}.jsonl", lambda path: _write_json_lines(path, _responses(rows)))

    def harness_log(self, rows: int) -> Path:
        return self._file(f"samples-{rows}.jsonl", lambda path: _write_json_lines(path, _harness_samples(rows)))

    def checkpoint(self, name: str) -> Path:
        """`name` is a key of `MODELS`, or a model on the hub."""
        path = self._cache / "checkpoints" / Path(name).name
        if not path.exists():
            with replacing_folder(path) as draft:
                _save_checkpoint(name, draft)
        return path

    def bundle(self, name: str, checkout: Checkout) -> Path:
        """Return a bundle that the checkout's own export made. The sentiment model's also has a threshold, for int8."""
        path = checkout.cache / name
        made_by = record_hash([file_hash(source) for source in sorted(checkout.root.glob("export/**/*.py"))])
        record = path.with_suffix(".made-by")
        if not record.exists() or record.read_text() != made_by:
            options = {"out": path, "force": True}
            # The other models run only in fp32, which is quicker to export by itself where the checkout can.
            options |= (
                {"precision": "fp32"} if name != "sentiment" and checkout.has_flag("export", "--precision") else {}
            )
            checkout.in_python(Call("spscore.export", [self.checkpoint(name)], options))
            if name == "sentiment":
                options = {"model": path, "precision": "int8", "target_coverage": 0.8, "force": True}
                checkout.in_python(Call("spscore.calibrate", [self.labelled_texts(200)], options))
            record.write_text(made_by)
        return path

    def _file(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self._folder / name
        if not path.exists():
            with replacing_file(path) as draft:
                write(draft)
        return path


def _save_checkpoint(name: str, folder: Path) -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source, settings = MODELS.get(name, name), {}
    if name == "multi-label":
        # Its head has seeded weights, which take the same time as trained ones.
        transformers.set_seed(0)
        settings = {"num_labels": MULTI_LABELS, "problem_type": "multi_label_classification"}
    head = {"tagging": "ForTokenClassification", MINILM: ""}.get(name, "ForSequenceClassification")
    getattr(transformers, f"AutoModel{head}").from_pretrained(source, **settings).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def _texts(rows: int) -> Iterator[Row]:
    """They have 18 words on average, and none is repeated but by chance."""
    generator = random.Random(0)
    for _ in range(rows):
        words = generator.choices(WORDS, k=max(4, round(generator.lognormvariate(0, 0.4) * 17)))
        yield {"text": " ".join(words) + "."}


def _scored_tickets(rows: int, model: int = 0, labelled: bool = True) -> Iterator[Row]:
    """A calibrated classifier's probabilities, beside the columns that a user would keep."""
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 5, (rows, len(CLASSES)))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1).tolist()
    teams, days, cents = (generator.integers(0, most, rows).tolist() for most in (TEAMS, 365, 50_000))
    weights = np.exp(logits + model * generator.normal(0, 0.2, logits.shape))
    probabilities = (weights / weights.sum(axis=1, keepdims=True)).round(7).tolist()
    for number, text in enumerate(_texts(rows)):
        yield {
            "id": f"T{number:07}",
            **text,
            "team": f"team {teams[number]}",
            "opened": datetime.date(2025, 1, 1) + datetime.timedelta(days[number]),
            "amount": cents[number] / 100,
            **({"label": CLASSES[labels[number]]} if labelled else {}),
            **{f"p_{name}": share for name, share in zip(CLASSES, probabilities[number], strict=True)},
        }


def _responses(rows: int) -> Iterator[Row]:
    """The output of a batch of OpenAI-style chat completions, with the gold answers beside it."""
    generator = random.Random(0)
    for number in range(rows):
        words = generator.choices(WORDS[20:], k=generator.randint(1, 8))
        tokens = [
            {"token": token, "logprob": -generator.expovariate(8), "bytes": list(token.encode()), "top_logprobs": []}
            for token in (words[0], *(f" {word}" for word in words[1:]))
        ]
        answer = " ".join(words)
        is_right = generator.random() < np.exp(sum(token["logprob"] for token in tokens))
        message = {"role": "assistant", "content": answer}
        choice = {"index": 0, "message": message, "logprobs": {"content": tokens}, "finish_reason": "stop"}
        body = {"id": f"chatcmpl-{number}", "object": "chat.completion", "model": "made-up", "choices": [choice]}
        yield {
            "custom_id": f"q{number}",
            "response": {"status_code": 200, "body": body},
            "error": None,
            "answers": [answer if is_right else " ".join(generator.choices(WORDS[20:], k=3))],
        }


def _harness_samples(rows: int) -> Iterator[Row]:
    """What lm-evaluation-harness logs for questions with four options."""
    generator = np.random.default_rng(0)
    for number, row in enumerate(_texts(rows)):
        options, scores = generator.choice(WORDS, 4, replace=False).tolist(), generator.normal(-12, 2, 4)
        target = int((scores + generator.gumbel(size=4)).argmax())
        responses = [[str(score), "False"] for score in scores.tolist()]
        yield {
            "doc_id": number,
            "doc": {"question": row["text"], "choices": options, "subject": CLASSES[number % 3]},
            "target": str(target),
            "arguments": {f"gen_args_{n}": {"arg_0": row["text"], "arg_1": f" {o}"} for n, o in enumerate(options)},
            "resps": [[response] for response in responses],
            "filtered_resps": responses,
            "filter": "none",
            "metrics": ["acc"],
            "acc": float(target == scores.argmax()),
        }


def _write_json_lines(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row, default=str) + "\n" for row in rows)


def _with_header(rows: Iterable[Row]) -> Iterator[list[Any]]:
    for number, row in enumerate(rows):
        if not number:
            yield list(row)
        yield list(row.values())


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(_with_header(rows))


def _write_workbook(path: Path, rows: Iterable[Row]) -> None:
    """Its texts are shared strings, as Excel writes them."""
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate(_with_header(rows)):
            sheet.write_row(number, 0, cells)
