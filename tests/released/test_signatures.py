"""Each released parameter keeps its name, its place and its default. New ones may be added."""

import inspect
import typing

import pytest

import spscore

REQUIRED = inspect.Parameter.empty
BERT = "google-bert/bert-base-uncased"
TABLES = ["columns", "label_map", "out_of_scope", "encoding", "quoting", "sheet", "skip_bad_rows"]
RUNNING = ["limit", "device", "precision", "samples", "seed", "predict", "max_length", "threads", "batch_tokens"]
POINTS = {"at_risk": (0.01, 0.02, 0.05), "at_coverage": (0.5, 0.8, 0.9)}


def none(names):
    return dict.fromkeys(names.split())


# For each function: its positional parameters, its keywords with their defaults, and the options that it shares.
SIGNATURES = {
    "export": (["model"], none("task labels dropout max_length empty_answer") | {"out": "artifacts/model"}, []),
    "score": (
        ["data"],
        none("model method out heldout keep store ray")
        | {"calib_t_base": BERT, "loss": "error", "auc_rule": "mean", **POINTS},
        TABLES + RUNNING,
    ),
    "calibrate": (
        ["heldout"],
        none("model method target_risk target_coverage") | {"delta": 0.05, "calib_t_base": BERT},
        TABLES + RUNNING,
    ),
    "eval": (["dump"], none("method heldout model loss auc_rule") | POINTS, TABLES),
    "check": (
        ["dump"],
        none("baseline method max_auc max_risk min_coverage junit markdown") | {"update": False, "tolerance": 0.25},
        TABLES,
    ),
    "report": (
        ["dump"],
        none("dump ood adv by figures method heldout model loss auc_rule")
        | {"out": "artifacts/report.html", "figure_format": "png", **POINTS},
        TABLES,
    ),
    "finetune": (
        ["base", "train"],
        none("max_length limit threads")
        | {"out": REQUIRED, "label_smoothing": 0, "epochs": 3, "learning_rate": 3e-5, "batch_size": 32, "seed": 0}
        | {"heldout_share": 0.1, "device": "auto"},
        TABLES,
    ),
    "study": (["file"], none("out data method threads") | {"dry_run": False, "device": "auto"}, []),
    "doctor": ([], {}, []),
    "Predictor": (["model"], none("model columns threads") | {"device": "auto"}, []),
}


def keywords_of(parameters):
    """Return the names of the parameters, with those that `**options: Unpack[…]` stands for."""
    packed = [p.annotation for p in parameters.values() if p.kind is p.VAR_KEYWORD]
    return {*parameters, *(name for hint in packed for name in typing.get_args(hint)[0].__annotations__)}


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_takes_its_released_parameters(name):
    positional, defaults, shared = SIGNATURES[name]
    parameters = inspect.signature(getattr(spscore, name)).parameters
    assert [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD][: len(positional)] == positional
    assert {key: parameters[key].default for key in defaults} == defaults
    assert keywords_of(parameters) >= set(shared)
    required = {p.name for p in parameters.values() if p.default is REQUIRED and p.kind is not p.VAR_KEYWORD}
    assert required <= {*positional, *defaults}
