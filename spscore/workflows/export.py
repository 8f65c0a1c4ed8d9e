"""`export`: a checkpoint to a bundle."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from spscore.arguments import Names, PathLike, names
from spscore.calibration.in_bundle import warn_of_stale_calibration
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.models.export import export_bundle
from spscore.scoring.options import FileOptions, split_options, with_shared_options
from spscore.store.bundle import DEFAULT_FOLDER, Bundle, read_manifest
from spscore.store.language_model import Prompting


@with_shared_options
def export(
    model: PathLike,
    *,
    out: PathLike = DEFAULT_FOLDER,
    task: str | None = None,
    labels: Names | None = None,
    prompt: str | None = None,
    chat: bool | None = None,
    stop: Names | None = None,
    max_new_tokens: int | None = None,
    dropout: float | None = None,
    max_length: int | None = None,
    empty_answer: bool | None = None,
    sample: PathLike | None = None,
    **options: Unpack[FileOptions],
) -> Path:
    """Export a fine-tuned model to a bundle of ONNX graphs, and check them against PyTorch.

    Calibrators and a threshold that `out` already has are kept, and a warning names any that no longer hold. A failed
    export leaves `out` as it was. This needs the `[export]` extra.

    Args:
        model: A hub id, or a checkpoint's folder.
        out: A new folder, an empty one, or a bundle to replace.
        task: The task, such as "text-classification". By default it is found from the model's class.
        labels: The names of the classes, in the order of the model's outputs. The default is those in its config.json.
            For a language model, they are the labels that it chooses from.
        prompt: A language model's default prompt, or an NLI model's default hypothesis as a zero-shot classifier.
        chat: Whether a language model's prompt is wrapped in its chat template by default.
        stop: The default texts that end a generated answer: one, or a list.
        max_new_tokens: The default limit on a generated answer's tokens, in place of 32.
        dropout: A rate that replaces every dropout rate in the model's configuration.
        max_length: Maximum tokens per input. The default is the model's limit, up to 512, 384 for extractive QA,
            or 2,048 for a language model.
        empty_answer: Whether a question-answering model may say that there is no answer. By default this is found by
            trying it.
        sample: A file of texts like those that will be scored, with or without labels. The int8 graph is made from some
            of its rows, and its agreement with fp32 is measured on others. By default both use built-in English texts.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.

    Returns:
        The bundle's folder.

    Example:
        >>> bundle = spscore.export("cross-encoder/nli-MiniLM2-L6-H768", out="nli")
    """
    reading, asked = split_options({**options, "chat": chat, "stop": stop, "max_new_tokens": max_new_tokens})
    if sample is None and reading != ReadOptions():
        raise InputError(
            "the options for reading a file apply only to --sample.\nAdd --sample FILE, or leave them out."
        )
    texts = None if sample is None else (Path(sample), reading)
    prompting = Prompting(chat=asked.chat, stop=asked.stop, max_new_tokens=asked.max_new_tokens)
    earlier_max_length = None
    with suppress(InputError):
        earlier_max_length = read_manifest(Path(out)).max_length
    export_bundle(
        os.fspath(model), Path(out), task, names(labels), dropout, max_length, empty_answer, prompt, prompting, texts
    )
    manifest = read_manifest(Path(out))
    warn_of_stale_calibration(Bundle(Path(out), manifest), earlier_max_length or manifest.max_length)
    return Path(out)
