"""What an export made, as plain text."""

from pathlib import Path

from spscore.errors import listed, printable
from spscore.store.bundle import LowerPrecision, Manifest, read_manifest
from spscore.tasks.catalog import task_named


def bundle_text(folder: Path) -> str:
    manifest = read_manifest(folder)
    rates = ", ".join(f"{rate:g}" for rate in manifest.dropout_rates)
    facts = {
        "task": manifest.task,
        "labels": listed(manifest.labels),
        "prompt": printable(manifest.prompt or ""),
        **task_named(manifest.task).export_notes(manifest),
        "graph": f"{manifest.route} ({manifest.architecture}), up to {manifest.max_length} tokens",
        "dropout": rates or f"none, so no MCD: {manifest.no_dropout_reason}",
        "states": "" if manifest.gives_states else "no hidden states, so auto can use only the logits",
        "proof": "\n".join(_proof_lines(manifest)),
        **{precision: _agreement_text(lower) for precision, lower in manifest.precisions.items()},
        **{precision: f"none. {reason}" for precision, reason in manifest.missing_precisions.items()},
    }
    lines = (f"  {name:<8} " + text.replace("\n", "\n" + " " * 11) for name, text in facts.items() if text)
    return "\n".join([printable(f"exported {manifest.source} to {folder}"), *lines])


def _agreement_text(lower: LowerPrecision) -> str:
    agreement = lower.agreement
    text = (
        f"{agreement.same_predictions} of {agreement.rows} predictions match fp32's; "
        f"a row's probabilities move by {agreement.mean_change:.2%} on average, at most {agreement.largest_change:.1%}"
    )
    if agreement.is_poor:
        text += ", which is poor"
    if lower.sample:
        text += f"\nmeasured on rows of {printable(lower.sample)}"
    for reason in dict.fromkeys(lower.unfit_for.values()):
        text += f"\nnot for {listed(task for task, why in lower.unfit_for.items() if why == reason)}. {reason}"
    if lower.fp32_share > 0:
        text += f"\n{lower.fp32_share:.0%} of its matrix products stay in fp32"
    return text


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
    return lines
