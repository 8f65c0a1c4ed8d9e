"""Each task's spread, against PyTorch's autograd of the log-odds as docs/reference/methods.md defines them."""

import random
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers

import spscore
from spscore.store.bundle import read_manifest, write_manifest
from spscore.tasks.extractive_qa import task as extractive_qa
from tests import tiny
from tests.spscore.tasks.test_multiple_choice import questions
from tests.spscore.tasks.token_classification import tagging

FIXTURES = Path(__file__).parents[2] / "fixtures"


class Autograd:
    """A BERT checkpoint whose dropout multiplies by ones, at every site after the embeddings."""

    def __init__(self, source, head="SequenceClassification"):
        loader = getattr(transformers, f"AutoModelFor{head}")
        self._network = loader.from_pretrained(source, attn_implementation="eager").double().train()
        self.tokenizer, self._sites, self._counting = transformers.AutoTokenizer.from_pretrained(source), [], False
        self._network.bert.encoder.register_forward_pre_hook(lambda *_: setattr(self, "_counting", True))

    def _dropout(self, x, p, training=True, inplace=False):
        if not self._counting:
            return x
        self._sites.append((p, torch.ones_like(x, requires_grad=True)))
        return x * self._sites[-1][1]

    def run(self, **inputs):
        self._counting = False
        with patch("torch.nn.functional.dropout", self._dropout):
            return self._network(**inputs)

    def logits(self, *texts, **settings):
        return self.run(**self.tokenizer(*([text] for text in texts), return_tensors="pt", **settings)).logits[0]

    def spread(self, log_odds):
        sites, self._sites = self._sites, []
        effects = torch.autograd.grad(log_odds, [mask for _, mask in sites], materialize_grads=True)
        return float(sum(one.square().sum() * p / (1 - p) for (p, _), one in zip(sites, effects, strict=True)) ** 0.5)


def log_odds(scores, chosen=None):
    is_chosen = torch.zeros(len(scores), dtype=torch.bool)
    is_chosen[scores.argmax() if chosen is None else chosen] = True
    return scores[is_chosen].logsumexp(0) - scores[~is_chosen].logsumexp(0)


def log_odds_of_product(logarithms):
    return logarithms.sum() - (-logarithms.sum().expm1()).log()


def spreads(rows, model, **options):
    return spscore.score(rows, model=model, method="mcd_linear", **options).table["spread"].to_numpy()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 0.03), ("int8", 0.2)])
def test_a_classifiers_spread_is_autograds_and_changes_no_logit(checkpoint, bundle, precision, tolerance):
    rows, pytorch = tiny.pairs(12), Autograd(checkpoint)
    expected = [pytorch.spread(log_odds(pytorch.logits(*row.values()))) for row in rows]
    plain, linear = (
        spscore.score(rows, model=bundle, method=name, precision=precision) for name in ("maxprob", "mcd_linear")
    )
    np.testing.assert_allclose(linear.table["spread"], expected, rtol=tolerance)
    np.testing.assert_allclose(linear.table["logits"].to_pylist(), plain.table["logits"].to_pylist(), atol=1e-6)
    assert "spread" not in plain.table.column_names


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_rows_spread_does_not_depend_on_its_batch(bundle, precision):
    rows = tiny.pairs(60)
    alone = spreads(rows[::-1], bundle, precision=precision, batch_tokens=1)[::-1]
    np.testing.assert_allclose(
        spreads(rows, bundle, precision=precision), alone, rtol=1e-4 if precision == "fp32" else 1e-6
    )


def test_two_way_labels_give_the_spread_of_the_merged_classes(checkpoint, bundle):
    rows, pytorch, expected = tiny.pairs(12), Autograd(checkpoint), []
    for row in rows:
        expected.append(pytorch.spread(log_odds(pytorch.logits(*row.values()), tiny.NLI.index("entailment"))))
    labelled = [row | {"label": ("entailment", "not_entailment")[n % 2]} for n, row in enumerate(rows)]
    np.testing.assert_allclose(spreads(labelled, bundle), expected, rtol=1e-3)


def test_the_spread_is_that_of_the_ensembles_prediction(checkpoint, bundle):
    rows, pytorch = tiny.pairs(30), Autograd(checkpoint)
    table = spscore.score(rows, model=bundle, method="mcd_linear", predict="ensemble", samples=2).table
    chosen = [tiny.NLI.index(name) for name in table["prediction"].to_pylist()]
    assert chosen != np.argmax(table["logits"].to_pylist(), axis=1).tolist()
    expected = [
        pytorch.spread(log_odds(pytorch.logits(*row.values()), one)) for row, one in zip(rows, chosen, strict=True)
    ]
    np.testing.assert_allclose(table["spread"], expected, rtol=1e-3)


def test_zero_shot_adds_up_its_labels_variances(checkpoint, bundle):
    labels, texts, pytorch = (
        ["cat", "dog", "bird"],
        [row["premise"] for row in tiny.pairs(5)],
        Autograd(checkpoint),
    )
    entailed = (
        [pytorch.logits(text, f"a {label}")[tiny.NLI.index("entailment")] for label in labels] for text in texts
    )
    expected = [pytorch.spread(log_odds(torch.stack(scores))) for scores in entailed]
    np.testing.assert_allclose(
        spreads([{"text": text} for text in texts], bundle, labels=labels, prompt="a {label}"), expected, rtol=1e-3
    )


def test_multiple_choice_adds_up_its_options_variances():
    source, rows = tiny.checkpoint(Path("source"), labels=["relevance"], num_hidden_layers=3), questions(6)
    pytorch, model = Autograd(source), spscore.export(source, task="multiple-choice")
    by_row = ([pytorch.logits(row["question"], option) for option in row["choices"]] for row in rows)
    expected = [pytorch.spread(log_odds(torch.cat(scores))) for scores in by_row]
    np.testing.assert_allclose(spreads(rows, model), expected, rtol=1e-3)


def test_a_set_of_labels_has_the_spread_of_its_products_log_odds():
    source, rows = tiny.checkpoint(Path("source"), problem_type="multi_label_classification"), tiny.pairs(8)
    pytorch, model = Autograd(source), spscore.export(source)
    logarithms = (torch.nn.functional.logsigmoid(pytorch.logits(*row.values()).abs()) for row in rows)
    expected = [pytorch.spread(log_odds_of_product(one)) for one in logarithms]
    np.testing.assert_allclose(spreads(rows, model), expected, rtol=1e-3)


def test_a_taggers_spread_counts_each_words_first_token_and_is_refused_for_entities(cli):
    source, rows, expected = tagging.tagger(Path("source")), tagging.sentences(8), []
    pytorch, model = Autograd(source, "TokenClassification"), spscore.export(source)
    for words in rows:
        owners = pytorch.tokenizer(words, is_split_into_words=True).word_ids()
        logits = pytorch.logits(words, is_split_into_words=True)[[owners.index(n) for n in range(len(words))]]
        expected.append(pytorch.spread(log_odds_of_product(logits.log_softmax(-1).max(-1).values)))
    data = tiny.write_jsonl(Path("rows.jsonl"), [{"tokens": words} for words in rows])
    np.testing.assert_allclose(spreads(data, model), expected, rtol=1e-3)
    assert cli("score", data, "--method", "mcd_linear", "--unit", "entity").refused("mcd_linear", "--unit")


def best_answers(pytorch, row, max_length, empty_answer):
    """Return the scores of the 20 best distinct answers, over every window. Each word is one token."""
    settings = {"max_length": max_length, "stride": max_length // 3, "return_overflowing_tokens": True}
    windows = pytorch.tokenizer(row["question"], row["context"], truncation="only_second", **settings)
    answers, firsts = {}, []
    for number, ids in enumerate(windows["input_ids"]):
        types = torch.tensor([windows["token_type_ids"][number]])
        outputs, owners = pytorch.run(input_ids=torch.tensor([ids]), token_type_ids=types), windows.sequence_ids(number)
        scores = outputs.start_logits[0][:, None] + outputs.end_logits[0]
        places, values = [place for place, owner in enumerate(owners) if owner == 1], scores.tolist()
        firsts.append(scores[0, 0])
        for start, end in ((start, end) for start in places for end in places if 0 <= end - start < 30):
            text = tuple(
                word
                for word in pytorch.tokenizer.convert_ids_to_tokens(ids[start : end + 1])
                if word not in ("a", "an", "the")
            )
            if text and values[start][end] > answers.get(text, [-np.inf])[0]:
                answers[text] = values[start][end], scores[start, end]
    ranked = [score for _, score in sorted(answers.values(), key=lambda answer: -answer[0])[:20]]
    return torch.stack([*ranked, *[min(firsts)] * empty_answer]).topk(20).values


@pytest.mark.parametrize("empty_answer", [False, True])
def test_an_answers_spread_is_against_its_rivals_in_every_window(monkeypatch, empty_answer):
    network, generator = tiny.model(head="QuestionAnswering"), random.Random(0)
    network.save_pretrained("source")
    tiny.tokenizer().save_pretrained("source")
    model = spscore.export("source", max_length=30, empty_answer=empty_answer)
    rows = [{"question": "dog", "context": tiny.haystack(generator, words)} for words in (8, 12, 20, 40, 60, 9, 90)]
    pytorch = Autograd("source", "QuestionAnswering")
    expected = [pytorch.spread(log_odds(best_answers(pytorch, row, 30, empty_answer))) for row in rows]
    np.testing.assert_allclose(spreads(rows, model), expected, rtol=2e-3)
    # A passage so long that its windows are not all held takes another path.
    monkeypatch.setattr(extractive_qa, "LONG_TOKENS", 50)
    monkeypatch.setattr(extractive_qa, "BLOCK_TOKENS", 30)
    np.testing.assert_allclose(spreads(rows, model), expected, rtol=2e-3)


def test_a_model_without_dropout_gets_the_spread_of_a_rate_of_a_tenth(bundle):
    source = tiny.checkpoint(Path("source"), hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    np.testing.assert_allclose(
        spreads(tiny.pairs(8), spscore.export(source)), spreads(tiny.pairs(8), bundle), rtol=1e-5
    )


def test_an_earlier_releases_bundle_is_refused_with_a_command_that_keeps_its_threshold(cli, checkpoint, data):
    model = spscore.export(checkpoint, labels="no,yes,maybe", max_length=40)
    rows = tiny.write_jsonl(Path("rows.jsonl"), tiny.pairs(200))
    spscore.calibrate(rows, target_coverage=0.5)
    manifest = read_manifest(model)
    for name in manifest.backward_files:
        (model / name).unlink()
    write_manifest(model, replace(manifest, backward_graphs={}, backward_files={}))
    run = cli("score", rows, "--method", "mcd_linear")
    assert run.refused("mcd_linear", "spscore export")
    assert cli(*shlex.split(run.err.rpartition(": spscore ")[2])).status == 0
    assert {"spread", "abstain"} <= set(spscore.score(rows, method="maxprob,mcd_linear").table.column_names)


def test_other_architectures_are_refused_with_those_that_have_it(cli, data, llama):
    manifest = read_manifest(traced := shutil.copytree(FIXTURES / "v1" / "bundle", Path("traced")))
    write_manifest(traced, replace(manifest, route="traced", architecture="bart"))
    assert cli("score", data, "--model", traced, "--method", "mcd_linear").refused("bart", "ModernBERT", "mcd_lite")
    with pytest.raises(spscore.InputError, match=r"ModernBERT.*llama"):
        spscore.score([{"text": "a cat"}], model=llama.bundle, prompt="{text}", method="mcd_linear")


def test_a_kept_column_called_spread_is_never_taken_for_the_models(bundle):
    rows = [row | {"spread": "wide"} for row in tiny.pairs(5)]
    with pytest.raises(spscore.InputError, match="--method mcd_linear"):
        spscore.eval(spscore.score(rows, model=bundle, keep="spread"), method="mcd_linear")
    table = spscore.score(rows, model=bundle, keep="spread", method="mcd_linear").table
    assert set(table["input_spread"].to_pylist()) == {"wide"}
    assert table["spread"].to_numpy().min() > 0


def test_a_threshold_and_p_correct_serve_files_and_a_predictor_alike(own_bundle, heldout, rows):
    assert spscore.calibrate(heldout, method="mcd_linear", target_coverage=0.5, precision="int8").method == "mcd_linear"
    table, predictor = spscore.score(rows).table, spscore.Predictor()
    assert np.mean(table["abstain"]) == pytest.approx(0.5, abs=0.1)
    decisions = [predictor.predict(row) for row in rows[:20]]
    for name, column in (("confidence", "conf_mcd_linear"), ("p_correct", "p_correct"), ("abstain", "abstain")):
        np.testing.assert_allclose([getattr(one, name) for one in decisions], table[column][:20], rtol=1e-4)


def test_a_longer_and_more_hopeless_sentence_ranks_lower_and_a_dump_can_still_be_split():
    model = spscore.export(tagging.tagger(Path("source"), lean=0))
    rows = [{"tokens": ["the", "cat", "sees", "a", "dog"] * count} for count in (1, 20, 400, 2000)]
    scored = spscore.score(rows, model=model, method="mcd_linear")
    assert (np.diff(scored.table["conf_mcd_linear"].to_numpy()) < 0).all()
    assert list(spscore.eval(scored, unit="entity").methods) == ["maxprob"]
    with pytest.raises(spscore.InputError, match="Leave out --unit"):
        spscore.eval(scored, unit="entity", method="mcd_linear")
