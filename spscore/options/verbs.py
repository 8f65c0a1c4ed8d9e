"""The options of each command, which are the keywords of the Python function of the same name."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from spscore.errors import InputError
from spscore.options import forms, groups
from spscore.options.declaration import REQUIRED, Options, flag_of, option, option_group
from spscore.options.forms import Dumps, Gold, MethodArgument, Names, Pairs, PathLike, Rows, Threshold
from spscore.options.groups import CASCADE, IN_MEMORY, OF_SCORES, SHARE

SMALLEST_SHARE, LARGEST_COST = 1e-9, 1e100
DUMPS = "Dumps from `spscore score`, tables of scores, or logs."


@option_group
class ExportOptions(groups.PromptingOptions, groups.FileOptions):
    model: PathLike = option(
        REQUIRED, "MODEL", "A hub id, or a folder that holds a checkpoint, a PEFT adapter or an optimum export."
    )
    _: KW_ONLY
    out: PathLike = option(groups.DEFAULT_BUNDLE, "DIR", "A new folder, an empty one, or a bundle to replace.")
    task: str | None = option(
        None,
        "NAME",
        "text-classification, multi-label-classification, token-classification, question-answering, multiple-choice "
        "or text-generation.",
        otherwise="found from the model's class",
    )
    labels: Names | None = option(
        None,
        "A,B,...",
        "The names of the classes, in the order of the model's outputs, or the labels that a language model chooses "
        "from.",
        forms.PATH,
        otherwise="those in its config.json",
    )
    prompt: str | None = option(
        None, "TEXT", "A language model's default prompt, or an NLI model's default hypothesis."
    )
    revision: str | None = option(
        None, "REV", "The branch, tag or commit of a model on the hub.", otherwise="its main branch"
    )
    force: bool = option(False, None, "Replace a bundle that was calibrated for another model.")
    precision: Names | None = option(
        None,
        "A,B",
        "The precisions to build: fp32, int8 for a CPU, or fp16 for CUDA. fp32 alone is the quickest export, and int8 "
        "alone the smallest bundle.",
        forms.CHOSEN_NAMES,
        otherwise="each one that can be made",
        choices=("fp32", "int8", "fp16"),
    )
    dropout: float | None = option(
        None, "P", "Set every dropout rate to this. Use it for a model whose own rates are 0.", ge=0, lt=1
    )
    max_length: int | None = groups.max_length_option()
    empty_answer: bool | None = option(
        None, None, "Whether a QA model may say that there is no answer.", otherwise="found by testing the model"
    )
    sample: PathLike | None = option(
        None,
        "FILE",
        "Texts like those that you will score, to make the int8 graph from and to measure its agreement on.",
        otherwise="built-in English texts",
    )


@option_group
class ScoreOptions(
    groups.ReplacingOptions,
    groups.ArrangingOptions,
    groups.LargeModelOptions,
    groups.SecondModelOptions,
    groups.TaskOptions,
    groups.DatasetOptions,
    groups.RunningOptions,
    groups.PointOptions,
):
    data: PathLike | Sequence[PathLike] | Rows = option(
        REQUIRED, "FILE...", "Dataset files or folders, or - for standard input.", forms.SEVERAL, in_python=IN_MEMORY
    )
    _: KW_ONLY
    model: PathLike | None = groups.model_option()
    method: MethodArgument = groups.method_option("The methods to apply", "the deployed one; maxprob is always added")
    out: PathLike | None = option(
        None,
        "PATH",
        "A .parquet, .csv or .jsonl file, an .xlsx sheet for reviewers, or a folder.",
        otherwise="artifacts/<stem>.parquet",
        in_python="Rows in memory are written only if it is given.",
    )
    heldout: PathLike | Sequence[PathLike] | Rows | None = option(
        None,
        "FILE",
        "Labelled rows, or their dump, to fit the methods on in place of the bundle's calibrators. They are read "
        "whole, whatever `limit` is.",
        forms.SEVERAL,
    )
    keep: Names | None = option(
        None, "A,B", "Input columns to copy to the output, or all. An .xlsx file gets all by default.", forms.NAMES
    )
    store: Names | None = option(
        None,
        "WHAT",
        "What the dump holds: samples adds each dropout pass, hidden adds the hidden states, and minimal keeps only "
        "the results.",
        forms.CHOSEN_NAMES,
        choices=("samples", "hidden", "minimal"),
    )
    ignore_threshold: bool = option(False, None, "Score as if the bundle had no threshold, with no abstain column.")
    ray: str | None = option(
        None, "ADDRESS", "Score on the Ray cluster at this address. auto finds this node's cluster."
    )
    loss: str = groups.loss_option("error")
    auc_rule: str = groups.auc_rule_option("mean")


@option_group
class CalibrateOptions(
    groups.SecondModelOptions,
    groups.TaskOptions,
    groups.ScoreTableOptions,
    groups.DatasetOptions,
    groups.RunningOptions,
):
    heldout: PathLike | Sequence[PathLike] | Rows = option(
        REQUIRED,
        "HELDOUT...",
        "Labelled files, their dumps, or tables of scores. A coverage target alone needs no labels.",
        forms.SEVERAL,
        in_python=IN_MEMORY,
    )
    _: KW_ONLY
    model: PathLike | None = groups.model_option()
    method: Names | None = groups.method_option("The methods to fit or choose from", "maxprob", custom=False)
    target_risk: float | None = option(
        None,
        "R",
        f"Choose the threshold that answers the most rows at a guaranteed risk of at most this share. {SHARE}",
        ge=SMALLEST_SHARE,
        lt=1,
    )
    delta: float = option(
        0.05, "D", f"The probability that the guarantee on the risk may fail. {SHARE}", ge=SMALLEST_SHARE, lt=1
    )
    target_coverage: float | None = option(
        None, "C", "Choose the threshold that answers this share of the rows. 0.8 is 80%.", gt=0, le=1
    )
    per: str | None = option(
        None, "COLUMN", "Set a threshold for each value of this column, or for each prediction, under one guarantee."
    )
    force: bool = option(False, None, "Store the result even if the checks on the held-out rows reject it.")
    cost_wrong: float | None = option(
        None,
        "COST",
        "The cost of a wrong answer. With `cost_review`, choose the threshold that costs the least.",
        gt=0,
        le=LARGEST_COST,
    )
    cost_review: float | None = option(
        None, "COST", "The cost of reviewing a row, in the same unit.", gt=0, le=LARGEST_COST
    )
    then: Dumps | None = option(
        None,
        "LARGE",
        "Set a cascade, which hands the rows that the model is unsure of to this large model: its bundle, or its dump, "
        "log or table of answers to the same rows.",
        forms.PATH,
        panel=CASCADE,
    )
    target_agreement: float | None = option(
        None,
        "A",
        "Hand on the fewest rows such that this share of all rows is guaranteed to get the large model's prediction. "
        "It needs no labels. 0.97 is 97%.",
        panel=CASCADE,
        gt=0,
        le=1 - SMALLEST_SHARE,
    )
    cost_then: float | None = option(
        None, "COST", "The cost of handing a row on, in the unit of `cost_wrong`.", panel=CASCADE, ge=0, le=LARGEST_COST
    )
    then_precision: str | None = option(
        None,
        "NAME",
        "The large model's precision.",
        otherwise="the same as the small one's",
        panel=CASCADE,
        choices=groups.PRECISIONS,
    )
    then_prompt: str | None = option(
        None,
        "TEXT",
        "The large model's prompt, if it is a language model or a zero-shot classifier.",
        otherwise="the small model's, then its bundle's",
        panel=CASCADE,
    )
    then_columns: Pairs | None = groups.then_columns_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_cascade()
        if self.target_risk and self.target_coverage:
            raise InputError("give --target-risk or --target-coverage, not both.")
        if (self.cost_wrong is None) != (self.cost_review is None):
            raise InputError("give both --cost-wrong and --cost-review, in the same unit.")
        if self.cost_wrong and (self.target_risk or self.target_coverage):
            raise InputError("give either the costs or a target, not both.")
        if self.per is not None and not self.per.strip():
            raise InputError("--per takes the name of one column, or prediction.")
        if self.per and not (self.target_risk or self.target_coverage or self.cost_wrong):
            raise InputError("--per sets a threshold for each group, so it needs a target, such as --target-risk R.")

    def _check_cascade(self) -> None:
        if self.then is None:
            for name in ("target_agreement", "cost_then", "then_precision", "then_prompt", "then_columns"):
                if getattr(self, name) is not None:
                    raise InputError(f"{flag_of(name)} is for a cascade, so it needs --then LARGE.")
            return
        targets = [self.target_agreement, self.target_risk, self.cost_wrong or self.cost_review]
        if self.target_coverage or sum(map(bool, targets)) != 1:
            raise InputError("--then takes one target: --target-agreement, --target-risk, or the three costs.")
        if (self.cost_wrong is None) != (self.cost_then is None):
            raise InputError("give --cost-wrong, --cost-review and --cost-then together, in the same unit.")
        if self.per is not None:
            raise InputError("--per does not go with --then: a cascade has one threshold for each model.")


@option_group
class DumpOptions(
    groups.ReplacingOptions,
    groups.ScoreTableOptions,
    groups.TableOptions,
    groups.PointOptions,
    groups.DumpMeasuringOptions,
):
    """What `eval` and `report` share."""

    _: KW_ONLY
    method: MethodArgument = groups.method_option("The methods to measure", "those in the dump", forms.METHODS_OF_DUMPS)
    heldout: Dumps | None = option(
        None,
        "DUMP",
        "Labelled dumps to fit the methods on. If no method needs fitting, p_correct is fitted on them.",
        forms.SEVERAL,
    )
    model: PathLike | None = option(
        None, "DIR", "A bundle whose calibrators are used. It also adds abstain and p_correct to a dump without them."
    )
    threshold: Threshold | None = groups.threshold_option()
    unit: str | None = groups.unit_option("the dump's", groups.MEASURING)
    by: Names | None = option(None, "A,B", "Slice the rows by kept columns, label or prediction.", forms.NAMES)


@option_group
class EvalOptions(groups.ArrangingOptions, DumpOptions):
    dump: Dumps = option(REQUIRED, "DUMP...", DUMPS, forms.SEVERAL, in_python=OF_SCORES)
    _: KW_ONLY
    out: PathLike | None = option(
        None, "FILE", "Write the rows and their decisions to a .parquet, .csv, .jsonl or .xlsx file."
    )
    seed: int = option(0, "N", "The seed of the audit.", ge=0, le=2**63 - 1)
    then: Dumps | None = option(
        None,
        "LOG",
        "The large model's log, table or dump, whose answers are joined to the rows that a cascade handed on.",
        forms.PATH,
        panel=CASCADE,
    )
    then_columns: Pairs | None = groups.then_columns_option()


@option_group
class SampleOptions(groups.ReplacingOptions, groups.ClassOptions, groups.TableOptions):
    pool: Dumps = option(
        REQUIRED, "POOL", "A dump from `spscore score`, a table of scores, or a log.", forms.PATH, in_python=OF_SCORES
    )
    _: KW_ONLY
    budget: int = option(300, "N", "The number of rows to label.", ge=1)
    target_risk: float | None = option(
        None,
        "R",
        f"The target risk of the threshold that you will set with these labels. {SHARE}",
        otherwise="none, which draws a plain random sample",
        ge=SMALLEST_SHARE,
        lt=1,
    )
    out: PathLike = option("artifacts/to_label.xlsx", "FILE", "The .xlsx or .csv sheet to write.")
    method: Names | None = option(
        None, "NAME", "The method that will get the threshold.", forms.NAMES, otherwise="the deployed one, or maxprob"
    )
    keep: Names | None = option(
        None, "A,B", "The columns to show.", forms.NAMES, otherwise="all kept columns, except a model's outputs"
    )
    seed: int = option(0, "N", "The seed of the draw. A later round keeps that of the first.", ge=0, le=2**63 - 1)
    gold: Gold | None = option(
        None, "SHEET", "The sheets of earlier rounds, to draw further rows that add to them.", forms.SEVERAL
    )


@option_group
class ReportOptions(DumpOptions):
    dump: Dumps | None = option(None, "[DUMP...]", DUMPS, forms.SEVERAL, in_python=OF_SCORES)
    _: KW_ONLY
    out: PathLike = option("artifacts/report.html", "FILE", "The HTML page to write.")
    ood: Dumps | None = option(
        None, "DUMP...", "Dumps of out-of-domain sets. The dumps that are named first are then IID.", forms.SEVERAL
    )
    adv: Dumps | None = option(None, "DUMP...", "Dumps of adversarial sets.", forms.SEVERAL)
    keep: Names | None = groups.shown_columns_option()
    figures: PathLike | None = option(None, "DIR", "Also write each plot, and plots of the slices, to this folder.")
    figure_format: str = option("png", "png|svg", "The format of those plots.", choices=("png", "svg"))


@option_group
class CompareOptions(groups.ReplacingOptions, groups.ScoreTableOptions, groups.TableOptions):
    a: Dumps = option(
        REQUIRED, "A", "The dump or table of scores of the model in use.", forms.PATH, in_python=OF_SCORES
    )
    b: Dumps = option(REQUIRED, "B", "The candidate's dump or table, on the same rows.", forms.PATH)
    _: KW_ONLY
    method: MethodArgument = groups.method_option("The methods to compare", "those in both dumps")
    threshold: Threshold | Sequence[Threshold] | None = groups.threshold_option(
        "Give two for A's and then B's.", forms.SEVERAL
    )
    unit: str | None = groups.unit_option("the dump's")
    out: PathLike | None = option(None, "FILE", "Write the rows that flipped to a .csv, .jsonl or .parquet file.")
    keep: Names | None = groups.shown_columns_option()
    loss: str | None = groups.loss_option(None, "A's")
    auc_rule: str | None = groups.auc_rule_option(None, "A's")


@option_group
class CheckOptions(groups.ReplacingOptions, groups.ScoreTableOptions, groups.TableOptions):
    dump: Dumps = option(REQUIRED, "DUMP...", DUMPS, forms.SEVERAL, in_python=OF_SCORES)
    _: KW_ONLY
    baseline: Dumps | None = option(
        None, "FILE", "The baseline's JSON file, or an earlier dump or table of the same rows.", forms.PATH
    )
    update: bool = option(False, None, "Write the baseline and print what changes, unless another check fails.")
    method: Names | None = option(
        None,
        "A,B",
        "The methods to check, among those that the dumps have.",
        forms.NAMES,
        otherwise="those in the baseline",
    )
    threshold: Threshold | None = groups.threshold_option("It also applies to a baseline dump that has no decisions.")
    unit: str | None = groups.unit_option("the dump's")
    tolerance: float = option(0.25, "POINTS", "The largest rise in AUC, in points, that always passes.", ge=0, le=100)
    coverage_tolerance: float = option(
        0.01, "C", "The largest fall in coverage, or in recall of entities, that always passes. 0.01 is 1%.", ge=0, le=1
    )
    accuracy_tolerance: float = option(
        0.01, "A", "The largest fall in accuracy that always passes. 0.01 is 1%.", ge=0, le=1
    )
    strict: bool = option(
        True,
        None,
        "Fail on a check that cannot tell whether anything got worse. --no-strict passes it.",
        forms.YES_OR_NO,
    )
    max_auc: float | None = option(None, "POINTS", "Fail if an AUC, in points, is above this.", ge=0, le=100)
    max_risk: float | None = option(
        None, "R", f"Fail if the risk among the answered rows is above this share. {SHARE}", ge=0, le=1
    )
    min_coverage: float | None = option(
        None, "C", "Fail if the share of answered rows is below this. 0.8 is 80%.", ge=0, le=1
    )
    fail_on_drift: bool = option(False, None, "Fail if the confidences have drifted. This needs no labels.")
    heldout: Dumps | None = option(
        None,
        "DUMP",
        "The rows to test for drift against.",
        forms.SEVERAL,
        otherwise="those that the threshold was chosen on",
    )
    junit: PathLike | None = option(None, "FILE", "Also write the verdict as JUnit XML.")
    markdown: PathLike | None = option(None, "FILE", "Also write the verdict as Markdown.")

    def __post_init__(self) -> None:
        super().__post_init__()
        has_bounds = any(limit is not None for limit in (self.max_auc, self.max_risk, self.min_coverage))
        if self.baseline is None and (self.update or not (has_bounds or self.fail_on_drift or self.gold is not None)):
            raise InputError(
                "name a baseline with --baseline FILE, or give --max-auc, --max-risk, --min-coverage, "
                "--fail-on-drift or --gold."
            )
        if self.heldout is not None and not self.fail_on_drift:
            raise InputError("--heldout names the rows to test for drift against, so it needs --fail-on-drift.")


@option_group
class TrainingOptions(Options):
    """How a model is trained. The defaults are the paper's batch size and the middle of its learning rates."""

    _: KW_ONLY
    label_smoothing: float = option(
        0.0, "E", "The share of a label's probability that is spread over all the classes. 0.1 is usual.", ge=0, lt=1
    )
    epochs: int = option(3, "N", "The number of passes over the training rows.", ge=1)
    learning_rate: float = option(3e-5, "R", "The peak learning rate, a small number such as 3e-5.", gt=0, lt=1)
    batch_size: int = option(32, "N", "The number of inputs per training step.", ge=1)
    seed: int = option(0, "N", "The seed of the split, the new head, the order of rows and dropout.", ge=0, lt=2**32)
    max_length: int | None = groups.max_length_option()
    heldout_share: float = option(
        0.1, "S", "The share of the rows that is held out of training. 0.1 is 10%.", ge=0, lt=1
    )


@option_group
class FinetuneOptions(TrainingOptions, groups.DatasetOptions, groups.DeviceOptions):
    base: PathLike = option(REQUIRED, "BASE", "The pretrained encoder: a hub id or a folder.")
    train: PathLike | Rows = option(REQUIRED, "TRAIN", "A file of labelled examples.", forms.PATH, in_python=IN_MEMORY)
    _: KW_ONLY
    out: PathLike = option(
        REQUIRED,
        "DIR",
        "The folder for the checkpoint: a new one, an empty one, or an unfinished run of the same call.",
    )
    task: str | None = option(
        None,
        "NAME",
        "text-classification, multi-label-classification, token-classification or question-answering.",
        otherwise="found from the file's columns",
    )


@option_group
class StudyOptions(groups.DeviceOptions):
    file: PathLike = option(REQUIRED, "STUDY.toml", "The models, sets and methods. See docs/guides/study.md.")
    _: KW_ONLY
    out: PathLike | None = option(
        None, "DIR", "The folder for the tables, reports and saved work.", otherwise="artifacts/studies/<stem>"
    )
    data: PathLike | None = option(
        None, "DIR", "The folder that holds the study's data files.", otherwise="the one that the study names"
    )
    method: MethodArgument = groups.method_option("Methods to add to the study's own", None)
    dry_run: bool = option(False, None, "Check the study and all its files, and run no model.")


@option_group
class PredictorOptions(groups.LargeModelOptions, groups.TaskOptions, groups.ColumnOptions, groups.DeviceOptions):
    model: PathLike | None = groups.model_option()
