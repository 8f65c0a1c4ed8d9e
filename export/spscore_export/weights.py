"""Loading a model's weights, so that each one that it needs was saved, and each one that was saved is accounted for."""

import copy
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from optimum.exporters.tasks import TasksManager
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_utils import load_state_dict

from spscore.errors import InputError, listed
from spscore_export.adapter import HEAD, SAVE_MERGED, Adapter
from spscore_export.labels import correct_id2label
from spscore_export.loading import (
    ADAPTER_CONFIG,
    CONFIG,
    CORRECT_THE_FILE,
    SCORE_IT_ELSEWHERE,
    has_file,
    is_custom_class,
    load_config,
    loading,
    without_conversion,
)

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
LEFTOVERS = re.compile(
    r"""
    # The heads of pretraining, and that of question answering beside another task's.
    ^(cls\.(predictions|seq_relationship)|lm_head|lm_loss|lm_predictions|mask_predictions|predictions|sop_classifier
      |vocab_(transform|layer_norm|projector)|(discriminator|generator)_predictions|generator_lm_head|qa_outputs)\.
    # The encoder's own pooler, under a head that reads the tokens.
    | ^\w+\.pooler\.dense\.
    # The class weights of a loss.
    | ^(loss|criterion|class_weight)\w*(\.(pos_)?weight)?$
    # Buffers that earlier releases of transformers saved.
    | \b(position_ids|token_type_ids|inv_freq|masked_bias|(attn|attention)\.bias|version|_float_tensor
      |final_logits_bias)$
    # DeBERTa's absolute positions, where its configuration turns them off.
    | ^deberta\.embeddings\.(position_embeddings\._?weight|word_embeddings\._weight)$
    """,
    re.VERBOSE,
)
"""Saved weights that the logits never depended on."""
_LOADED_AS = {"multi-label-classification": "text-classification"}
SAVE_THE_INNER_MODEL = (
    "If they were saved from a wrapper, such as DataParallel or Lightning, call `save_pretrained` on the transformers "
    f"model inside it. For PEFT: {SAVE_MERGED}"
)


def fine_tune_first(source: str) -> str:
    return f"Fine-tune it first, and export DIR: spscore finetune {shlex.quote(source)} TRAIN --out DIR"


def load_weights(
    source: str, config: PreTrainedConfig, task: str, **options: Any
) -> tuple[PreTrainedModel, Mapping[str, Any]]:
    """Return the model in fp32, and what `from_pretrained` says of the load."""
    if getattr(config, "quantization_config", None):
        raise InputError(
            f"{source}: its weights are quantised.\nName the checkpoint as it was before that: "
            "a bundle gets its own int8 graph."
        )
    files = [config.transformers_weights] if hasattr(config, "transformers_weights") else WEIGHT_FILES
    if not any(has_file(source, name, options.get("revision")) for name in files):
        raise InputError(
            f"{source}: has no PyTorch weights (model.safetensors or pytorch_model.bin).\n"
            "Name a folder that `model.save_pretrained` wrote, or a hub model that has them."
        )
    auto_class = TasksManager.get_model_class_for_task(_LOADED_AS.get(task, task))
    if type(config) not in auto_class._model_mapping:
        raise InputError(f"{source}: transformers has no {task} head for {config.model_type}.\n{SCORE_IT_ELSEWHERE}")
    # A setting that no model can be built with would otherwise be reported as a fault in the weights.
    with loading(source, CONFIG, CORRECT_THE_FILE), torch.device("meta"):
        auto_class.from_config(copy.deepcopy(config), trust_remote_code=False)
    with loading(source, "weights"), without_conversion():
        model, report = auto_class.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            # Otherwise a model that trains on a GPU downloads compiled code from the hub, and fails without a network.
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **options,
        )
    return model, report


def untrained_weights(report: Mapping[str, Any]) -> set[str]:
    return {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}


def body_weights(model: PreTrainedModel, names: Iterable[str]) -> list[str]:
    """Return those of `names` that pretraining provides, which are all but the head's and the pooler's."""
    return sorted(name for name in names if name.startswith(f"{model.base_model_prefix}.") and ".pooler." not in name)


def load_model(
    source: str, commit: str | None, config: PreTrainedConfig, task: str, adapter: Adapter | None, merge: bool = True
) -> PreTrainedModel:
    # Fused attention hides its dropout from the tracer and from the proof.
    if adapter is None:
        model, report = load_weights(source, config, task, attn_implementation="eager", revision=commit)
        _refuse_other_sizes(source, task, report["mismatched_keys"])
        _refuse_untrained(source, task, model, untrained_weights(report), report["unexpected_keys"])
        _refuse_unused(source, model, report["unexpected_keys"])
        return model

    saved_base, base_config = load_config(adapter.base, adapter.base_commit), copy.deepcopy(config)
    base_config.vocab_size = saved_base.vocab_size
    model, report = load_weights(
        adapter.base, base_config, task, attn_implementation="eager", revision=adapter.base_commit
    )
    if config.vocab_size != base_config.vocab_size:
        model.resize_token_embeddings(config.vocab_size, mean_resizing=False)
    if untrained := untrained_weights(report) - adapter.shapes.keys():
        raise InputError(
            f"{source}: its {task} head did not load: neither the adapter nor its base has trained weights for "
            f"{listed(sorted(untrained), 4)}, so predictions would be random.\n"
            "Train it with those modules in `modules_to_save`. If you still have the trained model, save it to a new "
            f"folder, and export that: {SAVE_MERGED}"
        )
    # A base's head for another task was dropped for the training too.
    body = "" if any(map(is_custom_class, saved_base.architectures or ())) else f"{model.base_model_prefix}."
    _refuse_unused(adapter.base, model, (name for name in report["unexpected_keys"] if name.startswith(body)))
    beside = _differing(model, _weights_beside(adapter))
    adapter.load_into(model, merge)
    if merge and _differing(model, beside):
        raise InputError(
            f"{source}: holds an adapter, and also a full model that is neither its base nor the two merged.\n"
            f"To export the full model, move {ADAPTER_CONFIG} and adapter_model.* out of the folder. "
            "To export the adapter on the base that it names, move model*.safetensors or pytorch_model*.bin out."
        )
    return model


def _refuse_other_sizes(source: str, task: str, mismatched: Iterable[tuple[str, torch.Size, torch.Size]]) -> None:
    for name, saved, expected in sorted(mismatched):
        if HEAD.fullmatch(name) and saved[1:] == expected[1:]:
            advice = correct_id2label(saved[0])
            if saved[0] == 1:
                advice = 'Set "id2label": {"0": "LABEL_0"} in config.json, and delete any num_labels.'
            elif task == "multiple-choice":
                advice = "It is a classifier: export it with --task text-classification."
            raise InputError(
                f"{source}: its head did not load: the saved one has {saved[0]} outputs, and its task and config.json "
                f"call for {expected[0]}.\n{advice}"
            )
    if names := sorted(name for name, *_ in mismatched):
        raise InputError(
            f"{source}: these weights have another size than its config.json calls for: {listed(names, 4)}.\n"
            "Restore the config.json that was saved with them."
        )


def _refuse_untrained(
    source: str, task: str, model: PreTrainedModel, untrained: set[str], unexpected: Iterable[str]
) -> None:
    if not untrained:
        return
    lacks_body = bool(body_weights(model, untrained))
    problem = (
        f"{source}: its {'model' if lacks_body else f'{task} head'} did not load: there are no trained weights for "
        f"{listed(sorted(untrained), 4)}, so predictions would be random."
    )
    unused = _unused(unexpected)
    if unused:
        problem += f" It has others, which would go unused: {listed(unused, 4)}."
    if lacks_body:
        advice = f"{SAVE_THE_INNER_MODEL}\n{SCORE_IT_ELSEWHERE}"
    elif unused:
        advice = f"If it was trained for another task, name that with --task. {SCORE_IT_ELSEWHERE}"
    else:
        advice = fine_tune_first(source) if task != "multiple-choice" else "Export a model that was trained for it."
    raise InputError(f"{problem}\n{advice}")


def _refuse_unused(source: str, model: PreTrainedModel, unexpected: Iterable[str]) -> None:
    if unused := _unused(unexpected):
        name = type(model).__name__
        raise InputError(
            f"{source}: has weights that {name} would leave unused, so the bundle would not be this model: "
            f"{listed(unused, 6)}.\nIf they play no part in the logits, export a copy without them: load it with "
            f"transformers.{name}, and save it and its tokenizer to another folder.\n{SCORE_IT_ELSEWHERE}"
        )


def _unused(unexpected: Iterable[str]) -> list[str]:
    return sorted(name for name in unexpected if not LEFTOVERS.search(name))


def _weights_beside(adapter: Adapter) -> dict[str, torch.Tensor]:
    """Return a full model's weights in an adapter's folder. transformers takes them as its base, and PEFT does not."""
    folder = Path(adapter.source)
    if folder.resolve() == Path(adapter.base).resolve():
        return {}
    files = [*folder.glob("model*.safetensors"), *folder.glob("pytorch_model*.bin")]
    with loading(adapter.source, "weights"):
        return {name: weight for file in files for name, weight in load_state_dict(str(file)).items()}


def _differing(model: PreTrainedModel, weights: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return those of `weights` that differ from the model's by more than rounding to half precision would."""
    loaded = model.state_dict()

    def is_close(weight: torch.Tensor, saved: torch.Tensor) -> bool:
        return weight.shape == saved.shape and bool(torch.dist(weight, saved) <= 5e-3 * saved.norm())

    return {
        name: saved
        for name, saved in weights.items()
        if name in loaded and not is_close(loaded[name].float(), saved.float())
    }
