"""`export`: a checkpoint to a bundle."""

import os
from contextlib import suppress
from pathlib import Path

from spscore.calibration.in_bundle import warn_of_stale_calibration
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.models.export import export_bundle
from spscore.options.declaration import takes
from spscore.options.forms import names
from spscore.options.verbs import ExportOptions
from spscore.store.bundle import Bundle, Prompting, read_manifest


@takes(ExportOptions)
def export(options: ExportOptions) -> Path:
    """Export a fine-tuned model to a bundle of ONNX graphs, and check them against PyTorch.

    If `out` is calibrated for another model, it is replaced only with `force`. Its calibrators and its threshold are
    kept, and a warning names any that no longer hold. A failed export leaves `out` as it was. This needs the `[export]`
    extra.

    With `precision`, only those precisions are built, and one that cannot be made is an error. A bundle without fp32
    is still checked through the fp32 graphs, and then runs in the precision that it has.

    Returns:
        The bundle's folder.

    Example:
        >>> bundle = spscore.export("cross-encoder/nli-MiniLM2-L6-H768", out="nli")
        >>> small = spscore.export("cross-encoder/nli-MiniLM2-L6-H768", out="nli-int8", precision="int8")
    """
    reading = ReadOptions.of(options)
    if options.sample is None and reading != ReadOptions():
        raise InputError(
            "the options for reading a file apply only to --sample.\nAdd --sample FILE, or leave them out."
        )
    texts = None if options.sample is None else (Path(options.sample), reading)
    prompting = Prompting(chat=options.chat, stop=tuple(options.stop or ()), max_new_tokens=options.max_new_tokens)
    earlier_max_length = None
    with suppress(InputError):
        earlier_max_length = read_manifest(Path(options.out)).max_length
    export_bundle(
        os.fspath(options.model),
        Path(options.out),
        options.task,
        names(options.labels),
        options.dropout,
        options.max_length,
        options.empty_answer,
        options.prompt,
        prompting,
        texts,
        options.revision,
        options.force,
        names(options.precision),
    )
    manifest = read_manifest(Path(options.out))
    warn_of_stale_calibration(Bundle(Path(options.out), manifest), earlier_max_length or manifest.max_length)
    return Path(options.out)
