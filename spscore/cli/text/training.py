"""What `finetune` made, and what to do with it."""

import shlex
from pathlib import Path

from spscore.errors import counted, printable
from spscore.store.training import HELDOUT, read_training


def training_text(folder: Path) -> str:
    training = read_training(folder)
    assert training is not None
    lines = [
        f"{folder}: {training.base} trained for {training.task}, "
        f"{counted(training.recipe.epochs, 'epoch')} on {counted(training.rows, 'row')}",
        f"next: spscore export {shlex.quote(str(folder))}",
    ]
    if training.heldout_rows:
        held = counted(training.heldout_rows, "row")
        arguments = [str(folder / HELDOUT), *(f"--out-of-scope={label}" for label in training.out_of_scope)]
        lines.append(f"then: spscore score {shlex.join(arguments)}  # {held} that it has not seen")
    return "\n".join(map(printable, lines))
