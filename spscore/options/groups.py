"""The groups of options that several commands share."""

from dataclasses import KW_ONLY
from typing import Any

from spscore.errors import InputError, quoted
from spscore.options import forms
from spscore.options.declaration import Options, option, option_group
from spscore.options.forms import Gold, Names, Numbers, Pairs, PathLike

TASK, READING, RUNNING = "Choosing the task", "Reading the input", "Running the model"
MEASURING, OUTPUT, CASCADE = "Measuring", "Printing", "Handing rows to a large model"
"""The panels of a command's help."""

DEFAULT_BUNDLE = "artifacts/model"
DEFAULT_SAMPLES = 30
PRECISIONS = ("fp32", "tf32", "fp16", "int8", "fast")
DEFAULT_BASE = "google-bert/bert-base-uncased"
DEFAULT_RISKS, DEFAULT_COVERAGES = (0.01, 0.02, 0.05), (0.5, 0.8, 0.9)

IN_MEMORY = "Rows in memory may take its place: a list of dicts, a DataFrame, an Arrow table or a `datasets.Dataset`."
OF_SCORES = "It may also be a result of `score` or `eval`, or a table's rows in memory."
SHARE = "0.05 is 5%."


def model_option() -> Any:
    otherwise = f"$SPSCORE_MODEL, then {DEFAULT_BUNDLE}"
    return option(None, "DIR", "The folder of the model's bundle.", otherwise=otherwise)


def method_option(purpose: str, otherwise: str | None, form: forms.Form = forms.METHODS, custom: bool = True) -> Any:
    """`custom` says whether the command takes a user's class."""
    examples = "maxprob, auto, mcd, calib_c" + (", entropy, or your own file.py:Class" if custom else " or entropy")
    in_python = 'Give a list or "a,b".' + (" One may be your own class, or an instance of it." if custom else "")
    text = f"{purpose}, such as {examples}. docs/reference/methods.md describes them."
    return option(None, "A,B", text, form, otherwise=otherwise, in_python=in_python)


def threshold_option(further: str = "", form: forms.Form = forms.PATH) -> Any:
    text = "Answer the rows whose confidence is at least this number. You may also give a file from `calibrate --json`."
    in_python = "It may also be what `calibrate` returned."
    return option(None, "T", f"{text} {further}".strip(), form, otherwise="the dump's decisions", in_python=in_python)


def shown_columns_option() -> Any:
    text = "The columns of a table of scores that may be shown, or all. By default no other column is."
    return option(None, "A,B", text, forms.NAMES)


def unit_option(otherwise: str, panel: str | None = None) -> Any:
    text = "What is answered or withheld: a whole row, each entity of a tagger, or each label of a multi-label model."
    return option(None, "row|entity|label", text, otherwise=otherwise, panel=panel)


def max_length_option() -> Any:
    otherwise = "the model's limit, up to 512, or 384 for extractive QA, or 2,048 for a language model"
    return option(None, "N", "Maximum tokens per input.", otherwise=otherwise, ge=8)


def loss_option(default: str | None, otherwise: str | None = None) -> Any:
    text = "What counts as risk: a wrong prediction, or with f1, 1 - F1."
    # "graded" is what a result calls the error of a table that has grades.
    choices = ("error", "f1") if default else ("error", "f1", "graded")
    return option(default, "error|f1", text, otherwise=otherwise, panel=MEASURING, choices=choices)


def auc_rule_option(default: str | None, otherwise: str | None = None) -> Any:
    text, choices = "How the area under the risk-coverage curve is summed.", ("mean", "trapezoid")
    return option(default, "mean|trapezoid", text, otherwise=otherwise, panel=MEASURING, choices=choices)


@option_group
class ColumnOptions(Options):
    _: KW_ONLY
    columns: Pairs | None = option(
        None,
        "ROLE=NAME,...",
        "The column that holds each role: text, text2, label, verdict, id, question, context, answers, choices, "
        "tokens, tags or spans. In a table of scores: confidence, correct, probabilities, label, prediction, group or "
        "id. In a language model's log, also response, logprobs, finish_reason or gold_id; answer_field for the "
        "field of a JSON answer; and absent=unanswered or absent=ignored for ids that only --gold has. "
        "A name may be a path such as data.text. Give column numbers if the file has no header.",
        forms.SEVERAL,
        in_python='Give a dict, such as `{"text": "Body", "label": "Tag"}`.',
        panel=READING,
    )


@option_group
class FileOptions(ColumnOptions):
    """How a file's texts are read."""

    _: KW_ONLY
    encoding: str = option("utf-8", "NAME", "The encoding of a text file.", panel=READING)
    quoting: str = option(
        "auto", "auto|csv|none", "Whether double quotes enclose cells.", panel=READING, choices=("auto", "csv", "none")
    )
    sheet: str | None = option(None, "NAME", "The sheet to read from an xlsx workbook.", panel=READING)
    skip_bad_rows: bool = option(False, None, "List the rows that cannot be read, and go on.", panel=READING)

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "a".encode(self.encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"--encoding {quoted(self.encoding)} is not a text encoding. Common ones are cp1252 and utf-16."
            ) from error


@option_group
class TableOptions(FileOptions):
    """How a file's texts and labels are read."""

    _: KW_ONLY
    label_map: Pairs | None = option(
        None,
        "FILE=MODEL,...",
        "The model's label for each label in the file.",
        forms.SEVERAL,
        in_python='Give a dict, such as `{0: "entailment"}`.',
        panel=READING,
    )
    out_of_scope: Names | None = option(
        None,
        "LABEL",
        "A label that the model has no class for. Such a row is wrong whenever it is answered.",
        forms.NAMES,
        panel=READING,
    )
    offsets: str | None = option(
        None,
        "NAME",
        "The unit of a span's offsets: characters, utf-16, bytes or characters-from-1. Add -inclusive to the first "
        "three, or -exclusive to the last, to change whether the end is included.",
        otherwise="detected from the file",
        panel=READING,
        choices=(
            *("characters", "utf-16", "bytes", "characters-inclusive", "utf-16-inclusive", "bytes-inclusive"),
            *("characters-from-1", "characters-from-1-exclusive"),
        ),
    )


@option_group
class DatasetOptions(TableOptions):
    _: KW_ONLY
    limit: int | None = option(None, "N", "Read only this many examples of each file.", panel=READING, ge=1)


@option_group
class GoldOptions(Options):
    _: KW_ONLY
    gold: Gold | None = option(
        None,
        "FILE",
        "Files of labels, gold answers or verdicts, such as a labelled sheet, to join by id to a dump, a table "
        "of scores or a log.",
        forms.SEVERAL,
        in_python="They may also be rows, or a dict by id.",
        panel=READING,
    )


@option_group
class ClassOptions(Options):
    _: KW_ONLY
    classes: Names | None = option(
        None,
        "A,B,...",
        "The names of the classes, in the order of an array of probabilities or logits.",
        forms.LABELS,
        in_python="A scikit-learn classifier's `classes_` will do.",
        panel=READING,
    )


@option_group
class ScoreTableOptions(ClassOptions, GoldOptions):
    """How a table of scores or a log is read, besides its columns."""


@option_group
class ReplacingOptions(Options):
    _: KW_ONLY
    force: bool = option(False, None, "Replace an output that spscore did not write, or that was changed since.")


@option_group
class DeviceOptions(Options):
    _: KW_ONLY
    device: str = option(
        "auto",
        "DEVICE",
        "cpu, cuda, or a numbered GPU such as cuda:1. auto uses CUDA if it works.",
        forms.DEVICE,
        panel=RUNNING,
    )
    threads: int | None = option(
        None, "N", "The number of CPU threads for the model.", otherwise="one per core", panel=RUNNING, ge=1
    )


@option_group
class RunningOptions(DeviceOptions):
    """How the model is run. A run with a stored threshold takes the threshold's settings in place of the defaults."""

    _: KW_ONLY
    precision: str | None = option(
        None,
        "NAME",
        "fp32 for any device, int8 for a CPU, or tf32 or fp16 for CUDA. fast picks the fastest one that agreed with "
        "fp32 at export.",
        otherwise="fp32, if the bundle has it",
        panel=RUNNING,
        choices=PRECISIONS,
    )
    samples: int = option(
        DEFAULT_SAMPLES, "K", "The number of dropout passes, for methods that use them.", panel=RUNNING, ge=1, le=1000
    )
    seed: int = option(0, "N", "The seed of the dropout masks, and of an audit.", panel=RUNNING, ge=0, le=2**63 - 1)
    predict: str = option(
        "plain",
        "plain|ensemble",
        "Predict from the pass without dropout, or from the mean of the dropout passes.",
        panel=RUNNING,
        choices=("plain", "ensemble"),
    )
    max_length: int | None = option(
        None, "N", "Maximum tokens per input.", otherwise="the bundle's limit", panel=RUNNING
    )
    word_tokens: str = option(
        "text",
        "text|alone",
        "Tokenise a tagger's words as running text, or each word alone.",
        panel=RUNNING,
        choices=("text", "alone"),
    )
    batch_tokens: int | None = option(
        None,
        "N",
        "Maximum tokens per batch, including padding.",
        otherwise="512 on a CPU; on CUDA 16384, or 65536 with dropout",
        panel=RUNNING,
        ge=1,
    )


@option_group
class PromptingOptions(Options):
    _: KW_ONLY
    chat: bool | None = option(
        None, None, "Whether to wrap a language model's prompt in its chat template.", panel=TASK
    )
    stop: Names | None = option(
        None,
        "TEXT",
        "A text that ends a generated answer, where \\n is a line break. There may be several.",
        forms.STOPS,
        panel=TASK,
    )
    max_new_tokens: int | None = option(
        None, "N", "Maximum tokens per generated answer.", otherwise="the bundle's, then 32", panel=TASK, ge=1
    )


@option_group
class TaskOptions(PromptingOptions):
    """What a bundle is asked to do, besides the task that it was exported for."""

    _: KW_ONLY
    task: str | None = option(
        None,
        "NAME",
        "zero-shot-classification for an NLI model. multiple-choice or text-generation for a language model. "
        "`labels` alone makes either a classifier.",
        otherwise="the bundle's own",
        panel=TASK,
    )
    labels: Names | None = option(
        None, "A,B,...", "The labels that an NLI or language model chooses from.", forms.LABELS, panel=TASK
    )
    prompt: str | None = option(
        None,
        "TEXT",
        "A language model's prompt, with {columns} in braces, or an NLI model's hypothesis for each {label}.",
        otherwise='the bundle\'s, then "This example is {label}." for an NLI model',
        panel=TASK,
    )
    unit: str | None = unit_option("row", TASK)


@option_group
class SecondModelOptions(Options):
    _: KW_ONLY
    calib_t_base: PathLike = option(
        DEFAULT_BASE, "MODEL", "The encoder that calib_t fine-tunes on the held-out rows: a hub id or a folder."
    )


def then_columns_option() -> Any:
    text = "The same as `columns`, for the log or the table that `then` names."
    return option(None, "ROLE=NAME,...", text, forms.SEVERAL, in_python="Give a dict.", panel=CASCADE)


@option_group
class LargeModelOptions(Options):
    _: KW_ONLY
    then: PathLike | None = option(
        None,
        "DIR",
        "The bundle of the large model, which scores the rows that the model's cascade hands on.",
        panel=CASCADE,
    )


@option_group
class ArrangingOptions(Options):
    """How the rows of an output file are arranged."""

    _: KW_ONLY
    sort: str | None = option(None, "confidence", "Put the least confident rows first.", choices=("confidence",))
    top: int | None = option(
        None, "K", "Give each row this many candidates: the prediction, and then its runners-up.", ge=1
    )
    audit: int | None = option(
        None, "N", "In an .xlsx sheet, also send this many random answered rows to review, to measure their risk.", ge=1
    )


@option_group
class PointOptions(Options):
    """The points of the risk-coverage curve to report."""

    _: KW_ONLY
    at_risk: Numbers = option(
        DEFAULT_RISKS,
        "R,...",
        f"Report the coverage at these risks. {SHARE}",
        forms.NUMBERS,
        panel=MEASURING,
        ge=0,
        le=1,
    )
    at_coverage: Numbers = option(
        DEFAULT_COVERAGES,
        "C,...",
        "Report the risk at these coverages. 0.8 is 80%.",
        forms.NUMBERS,
        panel=MEASURING,
        gt=0,
        le=1,
    )


@option_group
class DumpMeasuringOptions(Options):
    _: KW_ONLY
    loss: str | None = loss_option(None, "the dump's")
    auc_rule: str | None = auc_rule_option(None, "the dump's")
