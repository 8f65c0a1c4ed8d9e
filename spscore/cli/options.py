"""The options that several commands share, each declared once.

A class here is a group of options. Its keys are the keywords of the Python API, so `label_map` is `--label-map`.
Each default lives in the Python API, and `show_default` only tells the user what it is.
"""

import re
from typing import Annotated, Any, Literal, TypedDict

from typer import Argument, BadParameter, Option

from spscore.engine.device_names import is_device_name

READING, RUNNING, MEASURING, OUTPUT = "Reading the input", "Running the model", "Measuring", "Printing"
TASK = "Choosing the task"


def option(metavar: str | None, help: str, default: str | None = None, panel: str | None = None, **more: Any) -> Any:
    """Declare an option that is named after its key. `default` is the text that the help shows."""
    return Option(metavar=metavar, help=help, show_default=default or False, rich_help_panel=panel, **more)


def split_at_commas(values: list[str] | None) -> list[str]:
    """Turn `--keep a,b --keep c` into ["a", "b", "c"]."""
    return [name for value in values or () for name in value.split(",")]


class Shares(list[float]):
    """Numbers that were given as one value, such as 0.01,0.05."""

    @classmethod
    def parse(cls, text: str) -> "Shares":
        try:
            return cls(map(float, text.split(",")))
        except ValueError as error:
            raise BadParameter(f"it takes shares such as 0.01,0.05, not {text!r}.") from error


def parse_device(text: str) -> str:
    if not is_device_name(text):
        raise BadParameter(f"it takes auto, cpu, cuda, or a numbered GPU such as cuda:1, not {text!r}.")
    return text


def method_option(purpose: str, default: str | None = None, custom: bool = True, one_model: bool = False) -> Any:
    """`custom` says whether the command takes a user's class, and `one_model` whether it sees only one model's rows."""

    def complete(incomplete: str) -> list[str]:
        from spscore.estimators.catalog import ESTIMATORS

        earlier = incomplete[: incomplete.rfind(",") + 1]
        return [earlier + name for name, one in ESTIMATORS.items() if not (one_model and one.needs_other_dumps)]

    examples = "maxprob, auto, mcd, calib_c" + (", entropy, or your own file.py:Class" if custom else " or entropy")
    text = f"{purpose}, such as {examples}. docs/methods.md describes them."
    return option("A,B", text, default, callback=split_at_commas, autocompletion=complete)


Dumps = Annotated[list[str], Argument(metavar="DUMP...", help="Dumps from `spscore score`, tables of scores, or logs.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object per line.", rich_help_panel=OUTPUT)]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress or notes.", rich_help_panel=OUTPUT)]
Model = Annotated[str, option("DIR", "The model's bundle.", "$SPSCORE_MODEL, then artifacts/model")]
CalibTBase = Annotated[str, option("MODEL", "The encoder that calib_t trains.", "google-bert/bert-base-uncased")]
MaxLength = Annotated[
    int, option("N", "Maximum tokens per input.", "at most 512; 384 for extractive QA; 2048 for a language model")
]

ROLES = (
    "The column that holds each role: text, text2, label, verdict, id, question, context, answers, choices, "
    "tokens, tags or spans. In a table of scores: confidence, correct, probabilities, label, prediction, group or "
    "id. In a language model's log, also response, logprobs, finish_reason or gold_id. "
    "A name may be a path such as data.text. Give column numbers if the file has no header."
)
OUT_OF_SCOPE = "A label that the model has no class for. Such a row is wrong whenever it is answered."


GOLD = "Gold answers or verdicts, to join by id to a log or a table of scores. It may be repeated."
Gold = Annotated[list[str], option("FILE", GOLD, panel=READING)]


class FileOptions(TypedDict, total=False):
    columns: Annotated[list[str], option("ROLE=NAME,...", ROLES, panel=READING)]
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="List the rows that cannot be read, and go on.", rich_help_panel=READING)
    ]
    encoding: Annotated[str, option("NAME", "The file's text encoding.", "utf-8", READING)]
    quoting: Annotated[
        Literal["auto", "csv", "none"], option("auto|csv|none", "Whether double quotes enclose cells.", "auto", READING)
    ]
    sheet: Annotated[str, option("NAME", "The sheet to read from an xlsx workbook.", panel=READING)]


class TableOptions(FileOptions, total=False):
    label_map: Annotated[
        list[str], option("FILE=MODEL,...", "The model's label for each label in the file.", panel=READING)
    ]
    out_of_scope: Annotated[list[str], option("LABEL", OUT_OF_SCOPE, panel=READING, callback=split_at_commas)]


class ReadingOptions(TableOptions, total=False):
    limit: Annotated[int, option("N", "Read only the first N examples of each file.", panel=READING)]


DEVICES = "cpu, cuda, or a numbered GPU such as cuda:1. auto uses CUDA if it works."
PRECISIONS = "fp32, tf32, fp16 or int8. fast picks the fastest faithful one for the device."
PREDICTIONS = "Predict from the pass without dropout, or from the mean of the dropout passes."


class DeviceOptions(TypedDict, total=False):
    device: Annotated[
        str,
        option("DEVICE", DEVICES, "auto", RUNNING, parser=parse_device, autocompletion=lambda: ["auto", "cpu", "cuda"]),
    ]
    threads: Annotated[int, option("N", "The number of CPU threads for the model.", "every core", RUNNING)]


class RunningOptions(DeviceOptions, total=False):
    precision: Annotated[Literal["fp32", "tf32", "fp16", "int8", "fast"], option("NAME", PRECISIONS, "fp32", RUNNING)]
    samples: Annotated[int, option("K", "The number of dropout passes, for methods that use them.", "30", RUNNING)]
    seed: Annotated[int, option("N", "The seed of the dropout masks.", "0", RUNNING)]
    predict: Annotated[Literal["plain", "ensemble"], option("plain|ensemble", PREDICTIONS, "plain", RUNNING)]
    max_length: Annotated[int, option("N", "Maximum tokens per input.", "the bundle's limit", RUNNING)]
    batch_tokens: Annotated[
        int,
        option(
            "N",
            "Maximum tokens per batch, including padding.",
            "512 on a CPU; on CUDA 16384, or 65536 with dropout",
            RUNNING,
        ),
    ]


def labels_typed(values: list[str] | None) -> list[str]:
    """One --labels is split at its commas. If it is repeated, each gives one label, which may hold a comma."""
    return split_at_commas(values) if len(values or ()) < 2 else list(values or ())


UNITS = "What is answered or withheld: a whole row, each entity of a tagger, or each label of a multi-label model."


def stops_typed(values: list[str] | None) -> list[str]:
    """A line break is the usual stop string, and is awkward to type, so backslashes escape as in Python."""
    escapes = {"n": "\n", "t": "\t", "\\": "\\"}
    return [re.sub(r"\\([nt\\])", lambda match: escapes[match[1]], value) for value in values or ()]


TASKS = "zero-shot-classification for an NLI model. multiple-choice or text-generation for a language model."
PROMPT = "A language model's prompt, with {columns} in braces, or an NLI model's hypothesis for each {label}."
STOP = "A text that ends a generated answer, where \\n is a line break. It may be repeated."


class PromptingOptions(TypedDict, total=False):
    chat: Annotated[bool, option(None, "Wrap the prompt in the model's chat template.", None, TASK)]
    stop: Annotated[list[str], option("TEXT", STOP, None, TASK, callback=stops_typed)]
    max_new_tokens: Annotated[int, option("N", "Maximum tokens per generated answer.", "32", TASK)]


class TaskOptions(PromptingOptions, total=False):
    task: Annotated[str, option("NAME", TASKS, "the bundle's own", TASK)]
    labels: Annotated[
        list[str],
        option("A,B,...", "The labels that an NLI or language model chooses from.", None, TASK, callback=labels_typed),
    ]
    prompt: Annotated[str, option("TEXT", PROMPT, "the bundle's, then This example is {label}.", TASK)]
    unit: Annotated[str, option("NAME", UNITS, "row", TASK)]


Sort = Annotated[
    str, option("confidence", "Put the least confident rows first.", autocompletion=lambda: ["confidence"])
]
Top = Annotated[int, option("K", "Give each row's K best candidates: the prediction and its runners-up.")]


class MeasuringOptions(TypedDict, total=False):
    at_risk: Annotated[
        Shares, option("R,...", "Report the coverage at these risks.", "0.01,0.02,0.05", MEASURING, parser=Shares.parse)
    ]
    at_coverage: Annotated[
        Shares, option("C,...", "Report the risk at these coverages.", "0.5,0.8,0.9", MEASURING, parser=Shares.parse)
    ]
    loss: Annotated[
        Literal["error", "f1"], option("error|f1", "With f1, the risk of a row is 1 - F1.", "error", MEASURING)
    ]
    auc_rule: Annotated[
        Literal["mean", "trapezoid"], option("mean|trapezoid", "How the area is computed.", "mean", MEASURING)
    ]


class EvalOptions(TableOptions, MeasuringOptions, total=False):
    gold: Gold
    method: Annotated[list[str], method_option("The methods to measure", "those in the dump")]
    heldout: Annotated[list[str], option("DUMP", "A dump to fit the methods on. It may be repeated.")]
    model: Annotated[str, option("DIR", "A bundle whose stored calibrators and threshold are used.")]
    threshold: Annotated[
        str, option("T", "Answer the rows whose confidence is at least T. It may be a file from `calibrate --json`.")
    ]
    unit: Annotated[str, option("NAME", UNITS, "the dump's", MEASURING)]
    by: Annotated[list[str], option("A,B", "Slice by kept columns, label or prediction.", callback=split_at_commas)]
