"""The features that are timed, each with its inputs and with the peer or the floor that it is held against."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.features.checkouts import Call, Checkout
from benchmarks.features.inputs import CLASSES, MINILM, TINY_BERT, Inputs

SMALL, LARGE = 3_000, 100_000


@dataclass(frozen=True)
class Case:
    """A feature on one input."""

    input: str
    ours: Callable[[Checkout], Call]
    """Makes the files that the call needs, if they are not in the cache."""
    peer: Callable[[], Call]


@dataclass(frozen=True)
class Feature:
    name: str
    peer: str
    cases: Mapping[str, Case]
    """The small one and the large one."""
    imports: tuple[str, ...] = ()
    """For a feature that is too slow to run once more as a warm-up, the libraries that are imported in its place."""
    has_command: bool = True


def features(inputs: Inputs, this: Checkout) -> list[Feature]:
    """Those that need torch come last, since a process that has imported it collects its garbage more slowly."""
    return [*_on_dumps(inputs), *_on_tables(inputs), *_on_bundles(inputs, this), *_with_torch(inputs)]


def _by_rows(
    sizes: tuple[int, int], ours: Callable[[int, Checkout], Call], peer: Callable[[int], Call]
) -> dict[str, Case]:
    return {
        size: Case(f"{rows:,} row{'' if rows == 1 else 's'}", partial(ours, rows), partial(peer, rows))
        for size, rows in zip(("small", "large"), sizes, strict=True)
    }


def _without_model(
    name: str,
    verb: str,
    files: Callable[[int], list[Path]],
    floor: tuple[str, str],
    sizes: tuple[int, int] = (SMALL, LARGE),
    **options: object,
) -> Feature:
    """`floor` is a function of floors.py, which is given the same files, and what the table calls it."""

    def ours(rows: int, _: Checkout) -> Call:
        if verb == "check":
            baseline, dump = files(rows)
            return Call("spscore.check", [dump], {"baseline": baseline, **options})
        return Call(f"spscore.{verb}", files(rows), options)

    cases = _by_rows(sizes, ours, lambda rows: Call(f"benchmarks.features.floors.{floor[0]}", files(rows)))
    return Feature(name, floor[1], cases)


def _on_dumps(inputs: Inputs) -> Iterator[Feature]:
    def one(rows: int) -> list[Path]:
        return [inputs.dump(rows)]

    def two(rows: int) -> list[Path]:
        return [inputs.dump(rows), inputs.dump(rows, model=1)]

    def pool(rows: int) -> list[Path]:
        return [inputs.dump(rows, labelled=False)]

    rank = "read_and_rank", "read, sort once"
    yield _without_model("eval", "eval", one, rank, (SMALL, 1_000_000))
    yield _without_model("sample", "sample", pool, rank, target_risk=0.05, out="to_label.csv")
    yield _without_model("compare", "compare", two, rank)
    yield _without_model("check", "check", two, rank, tolerance=1, accuracy_tolerance=0.03)
    yield _without_model("report", "report", one, ("plot_one_curve", "read, sort, plot one curve"), out="report.html")
    yield _without_model("csv-out", "eval", one, ("write_csv", "`csv.writer`"), out="rows.csv")
    yield _without_model("jsonl-out", "eval", one, ("write_json_lines", "`json.dumps`"), out="rows.jsonl")
    sheet = "write_workbook", "XlsxWriter, unformatted"
    yield _without_model("workbook-out", "eval", one, sheet, (SMALL, 30_000), out="rows.xlsx")


def _on_tables(inputs: Inputs) -> Iterator[Feature]:
    def table(suffix: str) -> Callable[[int], list[Path]]:
        return lambda rows: [inputs.table(rows, suffix)]

    parse_csv, parse_json = ("parse_csv", "`csv.reader`"), ("parse_json_lines", "`json.loads`")
    yield _without_model("calibrate", "calibrate", table("csv"), parse_csv, target_risk=0.1)
    yield _without_model("calibrate-per", "calibrate", table("csv"), parse_csv, target_risk=0.1, per="team")
    yield _without_model("csv-in", "eval", table("csv"), parse_csv)
    yield _without_model("jsonl-in", "eval", table("jsonl"), parse_json)
    sheet = "read_workbook", "openpyxl, values only"
    yield _without_model("workbook-in", "eval", table("xlsx"), sheet, (SMALL, 30_000))
    yield _without_model("responses-log", "eval", lambda rows: [inputs.responses(rows)], parse_json, (300, 10_000))
    yield _without_model("harness-log", "eval", lambda rows: [inputs.harness_log(rows)], parse_json, (300, 10_000))


def _scoring(inputs: Inputs, model: str, **options: object) -> Callable[[int, Checkout], Call]:
    def call(rows: int, checkout: Checkout) -> Call:
        settings = {"model": inputs.bundle(model, checkout), "device": "cpu", "out": "dump.parquet", **options}
        return Call("spscore.score", [inputs.texts(rows)], settings)

    return call


def _on_bundles(inputs: Inputs, this: Checkout) -> Iterator[Feature]:
    def in_session(function: str, *first: str, rows: int, checkout: Checkout = this) -> Call:
        files = inputs.texts(rows), inputs.bundle("sentiment", checkout)
        return Call(f"benchmarks.features.sessions.{function}", [*first, *files])

    def predicting(name: str, function: str, rows: int) -> Case:
        return Case(
            name,
            lambda checkout: in_session(function, rows=rows, checkout=checkout),
            lambda: in_session("replay", function, rows=rows),
        )

    ours = _scoring(inputs, "sentiment", precision="fp32", ignore_threshold=True)
    yield Feature("score", "bare ONNX Runtime, fp32", _by_rows((1, 300), ours, lambda n: in_session("score", rows=n)))

    def repeated(rows: int, checkout: Checkout) -> Call:
        return replace(ours(rows // 10, checkout), arguments=[inputs.repeated_texts(rows // 10)])

    distinct = _by_rows((10, 600), repeated, lambda rows: in_session("score", rows=rows // 10))
    yield Feature("repeated-rows", "the same, on the tenth that is distinct", distinct)
    cases = {
        "small": predicting("one text, 100 times", "predict_each", 100),
        "large": predicting("300 texts at once", "predict_together", 300),
    }
    yield Feature("predictor", "its calls to the session, int8", cases, has_command=False)


def _with_torch(inputs: Inputs) -> Iterator[Feature]:
    def against_pipeline(name: str, task: str, rows: int, options: dict[str, object], **settings: object) -> Feature:
        def peer(rows: int) -> Call:
            return Call(
                "benchmarks.features.peers.pipeline", [task, inputs.checkpoint(name), inputs.texts(rows)], settings
            )

        return Feature(name, "pipeline, fp32", _by_rows((1, rows), _scoring(inputs, name, **options), peer))

    yield against_pipeline("tagging", "token-classification", 100, {}, aggregation_strategy="first")
    labels = {"labels": ",".join(CLASSES)}
    yield against_pipeline("zero-shot", "zero-shot-classification", 60, labels, candidate_labels=CLASSES)
    yield against_pipeline("multi-label", "text-classification", 600, {}, top_k=None)

    def finetune(rows: int, _: Checkout) -> Call:
        options = {"out": "trained", "epochs": 1, "heldout_share": 0, "device": "cpu"}
        return Call("spscore.finetune", [inputs.checkpoint(MINILM), inputs.labelled_texts(rows)], options)

    def train(rows: int) -> Call:
        return Call("benchmarks.features.peers.train", [inputs.checkpoint(MINILM), inputs.labelled_texts(rows)])

    models = ("transformers.models.bert.modeling_bert",)
    yield Feature("finetune", "`Trainer`", _by_rows((32, 480), finetune, train), (*models, "transformers.trainer"))

    def exporting(name: str, model: str, **options: object) -> Case:
        return Case(
            name,
            lambda _: Call("spscore.export", [inputs.checkpoint(model)], {"out": "bundle", **options}),
            lambda: Call("benchmarks.features.peers.export", [inputs.checkpoint(model)]),
        )

    def exports(**options: object) -> dict[str, Case]:
        return {
            "small": exporting("TinyBERT", TINY_BERT, **options),
            "large": exporting("DistilBERT", "sentiment", **options),
        }

    export = Feature("export", "`torch.onnx.export`", exports(), (*models, "onnxscript", "torch.onnx"))
    yield export
    yield replace(export, name="export-fp32", cases=exports(precision="fp32"))
