"""What a user of PyTorch and transformers would write in place of each feature that runs a model."""

import json
from pathlib import Path

import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BATCH_ROWS = 16


def export(checkpoint: str) -> None:
    """Write one fp32 graph, without dropout and without a proof."""
    model = AutoModelForSequenceClassification.from_pretrained(checkpoint)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    inputs = tokenizer(["A text.", "A longer text."], padding=True, return_tensors="pt", return_token_type_ids=False)
    shapes = {name: {0: "batch", 1: "tokens"} for name in inputs}
    torch.onnx.export(model, (), "model.onnx", kwargs=dict(inputs), dynamic_shapes=shapes, verbose=False)


def pipeline(task: str, checkpoint: str, file: str, **settings: object) -> object:
    """Run a pipeline in fp32. The texts are sorted by length, which spares it most of the padding."""
    texts = sorted((row["text"] for row in _rows(file)), key=len)
    run = transformers.pipeline(task, checkpoint, dtype=torch.float32, device="cpu")
    return run(texts, batch_size=BATCH_ROWS, **settings)


def train(checkpoint: str, file: str) -> None:
    """Train for one epoch by `finetune`'s recipe, and like it in bf16 where the processor has that."""
    rows, tokenizer = _rows(file), AutoTokenizer.from_pretrained(checkpoint)
    labels = sorted({row["label"] for row in rows})
    arguments = transformers.TrainingArguments(
        output_dir="trained",
        per_device_train_batch_size=32,
        num_train_epochs=1,
        learning_rate=3e-5,
        warmup_steps=0.1,
        weight_decay=0.01,
        use_cpu=True,
        bf16=any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16")),
        save_strategy="no",
        report_to="none",
    )
    trainer = transformers.Trainer(
        AutoModelForSequenceClassification.from_pretrained(checkpoint, num_labels=len(labels)),
        arguments,
        train_dataset=[{**tokenizer(row["text"]), "label": labels.index(row["label"])} for row in rows],
        processing_class=tokenizer,
    )
    trainer.train()
    trainer.save_model()


def _rows(file: str) -> list[dict[str, str]]:
    return list(map(json.loads, Path(file).read_text().splitlines()))
