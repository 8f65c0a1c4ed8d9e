import json
import random
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import spscore
from spscore_export.training import trainer
from tests import tiny

pytestmark = pytest.mark.usefixtures("fp32_only")
QUICK = {"epochs": 1, "learning_rate": 1e-3}


def weights(folder):
    return load_file(Path(folder) / "model.safetensors")


def assert_same_model(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def heldout_of(folder):
    return [json.loads(line) for line in Path(f"{folder}-heldout.jsonl").read_text(encoding="utf-8").splitlines()]


def test_a_classifier_learns_a_rule_and_is_right_on_the_rows_that_it_held_out(cli, encoder):
    tiny.write_jsonl(Path("train.jsonl"), tiny.animal_rows(400))
    run = cli("finetune", encoder, "train.jsonl", "--out", "m", "--epochs", 8, "--learning-rate", 3e-3)
    assert "spscore export m" in run.out
    assert "epoch 8" in run.err
    result = spscore.score("m-heldout.jsonl", model=spscore.export("m"))
    assert result.rows == 40
    assert result.accuracy > 0.95
    assert sorted(path.name for path in Path("m").iterdir() if path.is_dir() or path.suffix in (".bin", ".pt")) == []


def test_a_qa_model_learns_to_extract_from_any_window(encoder):
    generator = random.Random(0)
    rows = [
        {"question": "what sings", "context": tiny.haystack(generator, 50, needle=True), "answers": ["bird"]}
        for _ in range(150)
    ]
    folder = spscore.finetune(encoder, rows, out="m", epochs=6, learning_rate=3e-3, max_length=32)
    result = spscore.score("m-heldout.jsonl", model=spscore.export(folder))
    assert result.accuracy == 1
    assert "length:32" in result.signature
    assert "empty_answer" not in result.signature


def test_label_smoothing_holds_confidence_at_its_target(encoder):
    spscore.finetune(encoder, tiny.animal_rows(400), out="m", epochs=12, learning_rate=3e-3, label_smoothing=0.4)
    result = spscore.score("m-heldout.jsonl", model=spscore.export("m"))
    assert result.table["conf_maxprob"].to_numpy().mean() == pytest.approx(1 - 0.4 / 2, abs=0.03)


def test_held_out_rows_share_no_premise_with_training_and_their_labels_change_nothing(encoder, rows):
    held = heldout_of(spscore.finetune(encoder, rows, out="a", **QUICK))
    premises = {row["text"] for row in held}
    assert len(held) == sum(row["premise"] in premises for row in rows) == 30
    relabelled = [row | {"label": "neutral"} if row["premise"] in premises else row for row in rows]
    assert_same_model("a", spscore.finetune(encoder, relabelled, out="b", **QUICK))
    assert {row["label"] for row in heldout_of(spscore.finetune(encoder, relabelled, out="a", **QUICK))} == {"neutral"}


def test_a_base_whose_weights_do_not_load_is_refused_and_a_head_for_other_classes_is_replaced(encoder):
    shutil.copytree(encoder, "parallel")
    save_file({f"module.{name}": tensor for name, tensor in weights(encoder).items()}, "parallel/model.safetensors")
    with pytest.raises(spscore.InputError, match=r"parallel.*weights"):
        spscore.finetune("parallel", tiny.animal_rows(20), out="m")
    assert spscore.finetune(encoder, tiny.animal_rows(20), out="m", **QUICK) == Path("m")
    for labels, kept in ((("cat", "dog"), True), (("dog", "cat"), False)):
        base = tiny.checkpoint(Path(labels[0]), labels=labels)
        trained = spscore.finetune(base, tiny.animal_rows(20), out=f"from-{base}")
        assert torch.allclose(*(weights(one)["classifier.weight"] for one in (base, trained)), atol=1e-3) == kept


def test_export_keeps_a_length_above_its_own_default():
    base = tiny.checkpoint(Path("long"), head="", max_position_embeddings=512)
    bundle = spscore.export(spscore.finetune(base, QUESTIONS, out="m", max_length=450, epochs=1))
    assert "length:450" in spscore.score(QUESTIONS, model=bundle).signature


@pytest.mark.parametrize("keyword", ["seed", "heldout_share", "learning_rate", "label_smoothing"])
def test_a_setting_that_is_no_number_is_bad_input(encoder, keyword):
    with pytest.raises(spscore.InputError, match="number"):
        spscore.finetune(encoder, tiny.animal_rows(20), out="a", **{keyword: "one"})


def test_the_model_depends_on_the_seed_and_not_on_row_order_or_the_spelling_of_labels(encoder):
    rows = tiny.animal_rows(80)
    spscore.finetune(encoder, rows, out="a", **QUICK)
    untidy = [row | {"label": f" {row['label'].upper()}"} if i % 3 else row for i, row in enumerate(reversed(rows))]
    assert_same_model("a", spscore.finetune(encoder, untidy, out="b", **QUICK))
    spscore.finetune(encoder, rows, out="c", seed=1, **QUICK)
    assert not torch.equal(weights("a")["classifier.weight"], weights("c")["classifier.weight"])
    assert heldout_of("a") != heldout_of("c")


@pytest.mark.parametrize("stop", [1, 4, 5])
def test_an_interrupted_run_resumes_to_the_same_weights(encoder, monkeypatch, caplog, stop):
    rows, recipe = tiny.animal_rows(140), {"epochs": 2, "learning_rate": 1e-3}
    spscore.finetune(encoder, rows, out="whole", **recipe)

    def interrupt(self, args, state, control, **_):
        if state.global_step == stop:
            # A state that was being written when the run died.
            Path(args.output_dir, f"checkpoint-{stop + 1}").mkdir()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "SAVE_SECONDS", 0)
        patch.setattr(trainer._Keeper, "on_step_begin", interrupt)
        with pytest.raises(KeyboardInterrupt):
            spscore.finetune(encoder, rows, out="broken", **recipe)
    with pytest.raises(spscore.InputError, match=r"(?s)broken.*finetune"):
        spscore.export("broken")
    assert_same_model("whole", spscore.finetune(encoder, rows, out="broken", **recipe))
    assert f"step {stop}" in caplog.text


def test_a_finished_run_is_neither_repeated_nor_overwritten(cli, encoder):
    rows = tiny.animal_rows(40)
    tiny.write_jsonl(Path("train.jsonl"), rows)
    tiny.write_jsonl(Path("other.jsonl"), rows[5:])
    assert cli("finetune", encoder, "train.jsonl", "--out", "m").status == 0
    written = Path("m/model.safetensors").stat().st_mtime_ns
    assert "already" in cli("finetune", encoder, "train.jsonl", "--out", "m").err
    assert cli("finetune", encoder, "train.jsonl", "--out", "m", "--epochs", 2).refused("--epochs")
    assert cli("finetune", encoder, "other.jsonl", "--out", "m").refused("rows")
    assert cli("finetune", encoder, "train.jsonl", "--out", encoder).refused(str(encoder), "spscore finetune")
    assert Path("m/model.safetensors").stat().st_mtime_ns == written


def test_a_run_that_diverged_makes_way_for_one_with_a_lower_rate(encoder, monkeypatch):
    compute_loss = trainer.PartsTrainer.compute_loss
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "SAVE_SECONDS", 0)
        patch.setattr(trainer.PartsTrainer, "compute_loss", lambda *a, **k: compute_loss(*a, **k) * torch.nan)
        with pytest.raises(spscore.InputError, match="--learning-rate"):
            spscore.finetune(encoder, tiny.animal_rows(80), out="m", epochs=1, learning_rate=0.5)
    assert (
        weights(spscore.finetune(encoder, tiny.animal_rows(80), out="m", **QUICK))["classifier.bias"].isfinite().all()
    )


@pytest.mark.parametrize(
    ("error", "words"),
    [(OSError(28, "No space left on device"), "No space left"), (torch.OutOfMemoryError(), "--device cpu")],
)
def test_a_run_that_lacked_disk_or_memory_keeps_its_progress(encoder, monkeypatch, caplog, error, words):
    def fail(self, args, state, control, **_):
        if state.global_step == 1:
            raise error

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "SAVE_SECONDS", 0)
        patch.setattr(trainer._Keeper, "on_step_begin", fail)
        with pytest.raises(spscore.InputError, match=words):
            spscore.finetune(encoder, tiny.animal_rows(80), out="m", **QUICK)
    spscore.finetune(encoder, tiny.animal_rows(80), out="m", device="cpu", **QUICK)
    assert "step 1" in caplog.text


@pytest.mark.parametrize(
    ("rows", "column", "classes"),
    [
        ([{"text": f"t{n}", "label": 1 if n % 2 else -1} for n in range(20)], "", ["-1", "1"]),
        ([{"text": f"t{n}", "label": n / 7, "kind": "ab"[n % 2]} for n in range(20)], "kind", ["a", "b"]),
        ([{"text": f"t{n}", "label": None, "kind": "ab"[n % 2]} for n in range(20)], "kind", ["a", "b"]),
        ([{"question": "who", "context": "the cat", "answers": ["feline"], "span": "cat"}], "span", []),
    ],
)
def test_the_flag_that_a_refusal_ends_with_lets_the_rows_be_trained_on(cli, encoder, rows, column, classes):
    command = ["finetune", encoder, tiny.write_jsonl(Path("train.jsonl"), rows), "--out", "m", "--epochs", 1]
    hint = re.search(r"--(label-map|columns).*?(?=\.?\n)", cli(*command).err.partition("error: ")[2])[0]
    assert cli(*command, *shlex.split(hint.replace("NAME", column))).status == 0
    assert sorted(json.loads(Path("m/finetune.json").read_text())["classes"]) == classes


QUESTIONS = [{"question": f"who {n}", "context": f"the cat {n}", "answers": ["cat"]} for n in range(9)]


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        ([{"text": "a"}, {"text": "b"}], [], ["train.jsonl", "label"]),
        ([{"text": f"t{n}", "label": 1 if n % 2 else -1} for n in range(20)], [], ["--label-map=-1="]),
        ([{"text": f"t{n}", "label": n / 7} for n in range(20)], [], ["20", "--columns"]),
        ([{"question": "q", "choices": ["a", "b"], "label": 0}], [], ["multiple-choice"]),
        ([{"text": "a", "label": ["x", "y"]}], [], ["line 1", "x, y"]),
        (QUESTIONS, ["--label-smoothing", 0.1], ["--label-smoothing"]),
        ([row | {"answers": ["dog"]} for row in QUESTIONS], [], ["train.jsonl", "answer"]),
        (QUESTIONS, ["--heldout-share", 10], ["--heldout-share", "0.1"]),
        (QUESTIONS, ["--learning-rate", "nan"], ["--learning-rate"]),
        (QUESTIONS, ["--max-length", 500], ["--max-length", "96"]),
    ],
)
def test_what_cannot_be_trained_on_is_refused_with_nothing_written(cli, encoder, rows, flags, words):
    tiny.write_jsonl(Path("train.jsonl"), rows)
    assert cli("finetune", encoder, "train.jsonl", "--out", "m", *flags).refused(*words)
    assert not Path("m").exists()


def test_the_checkpoint_holds_no_text_and_a_changed_heldout_file_is_kept(cli, encoder):
    rows = [row | {"text": f"{row['text']} zebra{number}"} for number, row in enumerate(tiny.animal_rows(40))]
    spscore.finetune(encoder, rows, out="m", **QUICK)
    assert [path.name for path in Path("m").iterdir() if b"zebra" in path.read_bytes()] == []
    corrected = Path("m-heldout.jsonl").read_text().replace("zebra", "horse")
    Path("m-heldout.jsonl").write_text(corrected)
    with pytest.raises(spscore.InputError, match=r"m-heldout\.jsonl"):
        spscore.finetune(encoder, rows, out="m", **QUICK)
    assert Path("m-heldout.jsonl").read_text() == corrected


def test_rows_that_the_model_was_trained_on_are_no_evidence(cli, encoder, checkpoint):
    rows = [row | {"text": f"{row['text']} {number}"} for number, row in enumerate(tiny.animal_rows(200))]
    bundle = spscore.export(spscore.finetune(encoder, rows, out="m", heldout_share=0.25, **QUICK))
    unseen = {row["text"] for row in heldout_of("m")}
    trained = tiny.write_jsonl(Path("trained.jsonl"), [row for row in rows if row["text"] not in unseen])
    assert cli("calibrate", trained, "--target-risk", 0.5).refused("trained.jsonl", "trained on")
    assert cli("score", "m-heldout.jsonl", "--method", "pnorm", "--heldout", trained).refused("trained on")
    dumps = spscore.score(["m-heldout.jsonl", trained])
    assert cli("eval", dumps[0].out, "--heldout", dumps[1].out).refused("trained on")
    respelled = [row | {"text": f" {row['text'].upper()} "} for row in rows]
    for given in (spscore.score(rows), rows, respelled):
        assert spscore.calibrate(given, target_risk=0.5).labelled == len(unseen) == 50
    shutil.rmtree(bundle / "probabilities", ignore_errors=True)
    (bundle / "threshold.json").unlink(missing_ok=True)
    assert not (spscore.export(checkpoint) / "trained_rows.json").exists()
