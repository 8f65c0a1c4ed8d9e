"""What `export` and `finetune` say of the model that they made."""

import shlex
from pathlib import Path

from spscore.errors import counted, listed
from spscore.render.document import Document, Facts, Paragraph
from spscore.store.bundle import LowerPrecision, Manifest, read_manifest
from spscore.store.training import heldout_path, read_training
from spscore.tasks.catalog import task_named


def bundle_document(folder: Path) -> Document:
    manifest = read_manifest(folder)
    rates = ", ".join(f"{rate:g}" for rate in manifest.dropout_rates)
    facts = [
        ("commit", [manifest.commit or ""]),
        ("base", [" at commit ".join(filter(None, (manifest.base, manifest.base_commit)))]),
        ("task", [manifest.task]),
        ("labels", [listed(manifest.labels)]),
        ("prompt", [manifest.prompt or ""]),
        *((name, note.splitlines()) for name, note in task_named(manifest.task).runner.export_notes(manifest).items()),
        ("graph", [f"{manifest.route} ({manifest.architecture}), up to {manifest.max_length} tokens"]),
        ("dropout", (rates or f"none, so no MCD: {manifest.no_dropout_reason}").splitlines()),
        ("states", [] if manifest.gives_states else ["no hidden states, so auto can use only the logits"]),
        ("spread", _backward_lines(manifest)),
        ("proof", _proof_lines(manifest)),
        *((precision, _agreement_lines(lower)) for precision, lower in manifest.precisions.items()),
        *((precision, f"none. {reason}".splitlines()) for precision, reason in manifest.missing_precisions.items()),
    ]
    is_proved = manifest.proof and manifest.proof.logit_error is not None
    title = f"exported {manifest.source} to {folder}" + (", and checked it against PyTorch" if is_proved else "")
    return [Facts([(name, lines) for name, lines in facts if any(lines)], title)]


def _backward_lines(manifest: Manifest) -> list[str]:
    lines = [f"none for {name}. {reason}" for name, reason in manifest.missing_backward_graphs.items()]
    if manifest.backward_graphs:
        return [f"a backward pass through {counted(manifest.backward_layers, 'layer')}, for mcd_linear", *lines]
    return lines or ["no backward pass, so no mcd_linear"] * (manifest.language_model is None)


def _agreement_lines(lower: LowerPrecision) -> list[str]:
    agreement = lower.agreement
    text = (
        f"{agreement.same_predictions} of {agreement.rows} predictions match fp32's; "
        f"a row's probabilities move by {agreement.mean_change:.2%} on average, at most {agreement.largest_change:.1%}"
    )
    lines = [f"{text}, which is poor" if agreement.is_poor else text]
    if lower.sample:
        lines.append(f"measured on rows of {lower.sample}")
    for reason in dict.fromkeys(lower.unfit_for.values()):
        tasks = listed(task for task, why in lower.unfit_for.items() if why == reason)
        lines += f"not for {tasks}. {reason}".splitlines()
    if lower.fp32_share > 0:
        lines.append(f"{lower.fp32_share:.0%} of its matrix products stay in fp32")
    return lines


def _proof_lines(manifest: Manifest) -> list[str]:
    proof = manifest.proof
    if proof is None:
        return []
    if proof.logit_error is None:
        return [f"batching moves logits by {proof.batch_error:.0e}; there are no PyTorch weights to compare with"]
    lines = [f"logits within {proof.logit_error:.0e} of PyTorch's on {proof.rows} rows"]
    if proof.sample_error is not None:
        lines += [
            f"dropout samples within {proof.sample_error:.0e} of PyTorch's under the same masks",
            f"their spread is {proof.spread:.3g}, against {proof.pytorch_spread:.3g} under PyTorch's own masks",
        ]
    if proof.backward_error is not None:
        lines.append(f"the backward pass's spreads within a relative {proof.backward_error:.0e} of autograd's")
    return lines


def training_document(folder: Path) -> Document:
    training = read_training(folder)
    assert training is not None
    lines = [
        f"{folder}: {training.base} trained for {training.task}, "
        f"{counted(training.recipe.epochs, 'epoch')} on {counted(training.rows, 'row')}",
        f"next: spscore export {shlex.quote(str(folder))}",
    ]
    if training.heldout_rows:
        held = counted(training.heldout_rows, "row")
        arguments = [str(heldout_path(folder)), *(f"--out-of-scope={label}" for label in training.out_of_scope)]
        lines.append(f"then: spscore score {shlex.join(arguments)}  # {held} that it has not seen")
    return [Paragraph(line) for line in lines]
