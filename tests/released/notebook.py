"""The Python calls that the docs show for a notebook and for a service, on the files of `workflows`."""

from functools import partial

import pandas as pd

import spscore
from tests.released.calls import attributes, rows
from tests.released.workflows import V1, summed_up

DECISION = "prediction confidence abstain answer p_correct probabilities runners_up truncated"
ZERO_SHOT = {"labels": "cat,dog,bird", "prompt": "the {label} runs"}


def measure_arrays():
    table = pd.read_csv("tables/graded.csv")
    result = spscore.eval({"confidence": table.confidence, "correct": table.correct > 0.5}, threshold=0.7)
    return [result.to_dict(), summed_up(result.curve().to_pylist()), "<table" in result._repr_html_()]


def measure_a_curve_and_plot_it():
    result = spscore.eval("classes/test.parquet")
    curves = [line.get_xydata().sum(axis=0) for line in result.plot("maxprob").lines]
    return [summed_up(result.curve("mcd").to_pylist()), curves]


def compare_results_and_data_frames():
    comparison = spscore.compare(
        spscore.eval("tables/test.csv"), pd.read_csv("tables/new.csv"), threshold=(0.9, 0.8), keep="all"
    )
    return [
        attributes(comparison, "ship paired_by rows labelled groups loss"),
        attributes(comparison.risk, "a b change interval se p_value better"),
        attributes(comparison.flips, "fixed broken changed now_answered now_reviewed new_answered_mistakes"),
        summed_up(comparison.flipped.to_pylist()),
    ]


def measure_responses_in_memory():
    responses = [{"id": line["custom_id"], "response": line["response"]["body"]} for line in rows("logs/old.jsonl")]
    gold = {row.id: [row.answer, "unsure"] for row in pd.read_csv("logs/answers.csv").itertuples()}
    return spscore.eval(responses, gold=gold).to_dict()


def deployed(task, model, **keywords):
    spscore.calibrate(f"{task}/dev.parquet", model=model, target_coverage=0.5, device="cpu", **keywords)
    return spscore.Predictor(model, device="cpu", **keywords), rows(f"{task}/test.jsonl")[:4]


def decisions(task, model, **keywords):
    predictor, examples = deployed(task, model, **keywords)
    found = [*predictor.predict_many(examples), predictor.predict(examples[0])]
    return [attributes(predictor, "method threshold drifted"), [attributes(one, DECISION) for one in found]]


def run_a_predictor_of_entities():
    predictor, examples = deployed("tagging", "tagging/bundle", unit="entity")
    found = predictor.predict_many([" ".join(example["tokens"]) for example in examples])
    return [[attributes(entity, "text start end type confidence abstain") for entity in one.entities] for one in found]


def run_a_predictor_of_labels():
    predictor, examples = deployed("multi-label", "multi-label/bundle", unit="label")
    decision = predictor.predict(examples[0]["text"])
    parts = {name: attributes(part, "answer confidence") for name, part in decision.parts.items()}
    return [attributes(decision, "prediction probabilities"), parts]


def run_a_predictor_that_sees_drift():
    predictor, _ = deployed("classes", "classes/bundle")
    predictor.predict_many(pd.read_json("classes/week.jsonl", lines=True))
    return predictor.drifted


PREDICTORS = {
    "classes": ("classes/bundle", {}),
    "zero-shot": ("classes/bundle", ZERO_SHOT),
    "tagging": ("tagging/bundle", {}),
    "multi-label": ("multi-label/bundle", {}),
    "answers": (f"{V1}/answers/bundle", {}),
    "choices": (f"{V1}/choices/bundle", {}),
    "generation": ("generation/bundle", {}),
}
CASES = {
    case.__name__.replace("_", " "): case
    for case in (
        measure_arrays,
        measure_a_curve_and_plot_it,
        compare_results_and_data_frames,
        measure_responses_in_memory,
        run_a_predictor_of_entities,
        run_a_predictor_of_labels,
        run_a_predictor_that_sees_drift,
    )
} | {
    f"run a predictor of {task}": partial(decisions, task, model, **keywords)
    for task, (model, keywords) in PREDICTORS.items()
}
