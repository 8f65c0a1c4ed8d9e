"""Released Python calls on the version 1 fixtures, and the attributes of what they return."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import spscore
from tests.released.replay import run


def rows(path="rows.jsonl"):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def attributes(value, names):
    return {name: getattr(value, name) for name in names.split()}


def attributes_of_a_result():
    result = spscore.eval("dump.parquet")
    method = result.methods["calib_c"]
    return [
        isinstance(result, spscore.Result),
        attributes(result, "source out device signature rows labelled truncated skipped skipped_lines accuracy f1"),
        attributes(result, "accuracy_interval oracle_auc oracle_auc_interval loss answerable unanswerable"),
        attributes(result, "intervals groups table"),
        attributes(result.answered, "rows coverage risk method threshold drifted"),
        attributes(method, "auc auc_interval auc_se augrc augrc_interval auroc auroc_interval fit fitted_on"),
        attributes(method, "normalised_auc normalised_auc_interval"),
        attributes(method.vs_maxprob, "auc interval se"),
        [attributes(point, "risk coverage interval") for point in (*method.coverage_at_risk, *method.risk_at_coverage)],
        result.to_dict(),
    ]


def attributes_of_a_check():
    verdict = spscore.check(spscore.eval("dump.parquet"), max_auc=1)
    compared = spscore.check(["dump.parquet", Path("answers.parquet")], baseline="baseline.json")
    return [
        [bool(verdict), bool(compared), attributes(compared, "passed tolerance updated unchecked")],
        [attributes(bound, "set method bound limit value passed") for bound in verdict.bounds],
        [
            attributes(comparison, "set method passed rows groups new_rows lost_rows se p_value visible_rise too_small")
            | attributes(comparison, "auc accuracy auroc baseline_auc baseline_accuracy baseline_auroc")
            | attributes(comparison, "from_accuracy from_ranking moved")
            for comparison in compared.comparisons
        ],
    ]


def attributes_of_a_calibration():
    met = spscore.calibrate(rows(), model="bundle", target_risk=0.4, delta=0.2, device="cpu")
    unmet = spscore.calibrate("dump.parquet", model="bundle", target_risk=0.001, device="cpu")
    return [
        [
            bool(done),
            attributes(done, "met model labelled mistakes fitted fitted_rows target_risk target_coverage delta"),
            attributes(done, "method threshold"),
            attributes(done.thresholds[0], "method met guaranteed threshold rows design_effect coverage risk"),
            attributes(done.thresholds[0], "risk_bound rows_needed reachable_risk"),
        ]
        for done in (met, unmet)
    ]


def rows_in_memory():
    forms = (rows(), pd.DataFrame(rows()), pa.Table.from_pylist(rows()))
    results = [spscore.score(form, model=Path("bundle"), method=["calib_c"], device="cpu") for form in forms]
    return [[result.out, result.signature, result.table.select(["content_hash", "conf_calib_c"])] for result in results]


def lists_and_pairs_in_each_form():
    forms = [
        {"method": "entropy,margin", "columns": "text=hypothesis,text2=premise", "label_map": "entailment=neutral"},
        {"method": ("entropy", "margin"), "columns": ["text=hypothesis", "text2=premise"], "keep": "premise"},
        {"columns": {"text": "hypothesis", "text2": "premise"}, "label_map": {"entailment": "neutral"}, "at_risk": 0.5},
        {"limit": 5, "max_length": None, "threads": None, "batch_tokens": None, "sheet": None, "at_coverage": [0.5]},
    ]
    results = [spscore.score(["rows.jsonl"], model="additions/bundle", device="cpu", **form)[0] for form in forms]
    return [[result.out, result.signature, result.accuracy, list(result.methods)] for result in results]


def predictor():
    loaded = spscore.Predictor("bundle", device="cpu", threads=1)
    renamed = spscore.Predictor(model="bundle", columns={"text": "hypothesis", "text2": "premise"}, device="cpu")
    decisions = [*map(loaded.predict, rows()), renamed.predict(example=rows()[0])]
    return [
        attributes(loaded, "method threshold"),
        [attributes(decision, "prediction confidence abstain answer") for decision in decisions],
    ]


def signals_that_a_users_method_is_given():
    seen = {}

    class Watcher:
        name = "watching"
        needs = ("samples",)

        def confidence(self, signals):
            seen.update(attributes(signals, "logits probabilities predicted samples"))
            seen.update(id=list(signals.column("id")), types=[str(signals.logits.dtype), str(signals.samples.dtype)])
            return signals.probabilities.max(axis=1)

    class FirstHiddenValue:
        needs = ("hidden",)

        def confidence(self, signals):
            seen.update(hidden=signals.hidden[0], shape=signals.hidden.shape)
            return signals.hidden[:, 0, 0]

    sampled = spscore.eval("dump.parquet", method=[Watcher(), "margin"])
    hidden = spscore.score("rows.jsonl", model="additions/bundle", method=FirstHiddenValue, device="cpu")
    return [seen, list(sampled.methods), hidden.table["conf_first_hidden_value"].to_pylist()]


def predictors_of_other_tasks():
    found = {}
    for task in ("answers", "choices", "topics"):
        loaded = spscore.Predictor(f"tasks/{task}/bundle", device="cpu")
        examples = [row.get("text", row) for row in rows(f"tasks/{task}/rows.jsonl")]
        found[task] = [attributes(loaded.predict(row), "prediction confidence abstain answer") for row in examples]
    return found


def attributes_of_the_parts_of_a_qa_result():
    result = spscore.score("tasks/answers/rows.jsonl", model="tasks/answers/bundle", device="cpu")
    return [attributes(part, "rows accuracy f1 auc") for part in (result.answerable, result.unanswerable)]


def attributes_of_a_report_a_study_and_a_diagnosis():
    page, planned = spscore.report("answers.parquet"), spscore.study("study.toml", dry_run=True)
    keys = ["platform", "versions", "can_export", "cores", "device", "cuda_failure", "problems"]
    diagnosis, printed = spscore.doctor(), json.loads(run("doctor", "--json")[1])
    return [
        [attributes(page, "out figures"), bool(page.verdict), Path(page.out).is_file()],
        attributes(planned, "out tables reports figures"),
        {key: hasattr(diagnosis, key) and key in printed for key in keys},
    ]


def metadata_of_a_dump():
    reading = {"columns": "text=premise,text2=hypothesis", "keep": "premise", "label_map": "neutral=entailment"}
    more = {"out_of_scope": "other", "skip_bad_rows": True, "limit": 3, "samples": 2, "seed": 1, "device": "cpu"}
    spscore.score("rows.jsonl", model="bundle", method="mcd,calib_c", out="out.parquet", **reading, **more)
    metadata = json.loads(pq.read_metadata("out.parquet").metadata[b"spscore"])
    # These keys say how the file is to be read, which is for each release to decide.
    return {
        key: metadata[key] for key in sorted(metadata.keys() - {"spscore_version", "format_version", "added_methods"})
    }


def errors():
    def raised(call, *positional, **keywords):
        try:
            call(*positional, **keywords)
        except (spscore.InputError, TypeError) as error:
            return "InputError" if isinstance(error, spscore.InputError) else "TypeError"
        return None

    return [
        raised(spscore.score, "missing.jsonl", model="bundle"),
        raised(spscore.score, "rows.jsonl", model="bundle", samples=0),
        raised(spscore.score, "rows.jsonl", model="bundle", precision="fp64"),
        raised(spscore.score, "rows.jsonl", model="bundle", colour="red"),
        raised(spscore.eval, "dump.parquet", method="magic"),
        raised(spscore.eval, "dump.parquet", samples=2),
        raised(spscore.Predictor, "additions/bundle"),
    ]


CASES = {
    case.__name__: case
    for case in (
        attributes_of_a_result,
        attributes_of_a_check,
        attributes_of_a_calibration,
        rows_in_memory,
        lists_and_pairs_in_each_form,
        predictor,
        signals_that_a_users_method_is_given,
        predictors_of_other_tasks,
        attributes_of_the_parts_of_a_qa_result,
        attributes_of_a_report_a_study_and_a_diagnosis,
        metadata_of_a_dump,
        errors,
    )
}
