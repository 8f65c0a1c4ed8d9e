"""The class that a model was saved from, held against the class of transformers that runs it in the export.

Weights of the same names and shapes can belong to another computation, such as mean pooling. No proof would notice,
since the proof runs transformers' class too.
"""

from pathlib import Path

from transformers import PreTrainedConfig, PreTrainedModel

from spscore.errors import InputError
from spscore_export.adapter import Adapter
from spscore_export.loading import ADAPTER_CONFIG, CONFIG, SCORE_IT_ELSEWHERE, has_file, is_custom_class

_RENAMED = {"T5WithLMHeadModel": "T5ForConditionalGeneration"}


def saved_class(config: PreTrainedConfig, adapter: Adapter | None) -> str:
    """Return the name of the class that the model was saved from, or an empty text if that was not recorded."""
    trained = adapter.trained_class if adapter else ""
    # An adapter that was put on the encoder alone leaves the head to its base.
    if "For" in trained or is_custom_class(trained):
        return trained
    return next(iter(config.architectures or ()), "")


def check_class(source: str, config: PreTrainedConfig, adapter: Adapter | None, model: PreTrainedModel) -> None:
    """Refuse a model that was saved from a class that may compute its logits otherwise than `model` does."""
    loaded = type(model).__name__
    if custom_code := getattr(config, "auto_map", {}).get(_auto_class(model)):
        raise InputError(
            f"{source}: its config.json's auto_map says that it is run by its own code ({custom_code}), which spscore "
            f"never runs.\nIf that code gives the same logits as {loaded}, delete auto_map from config.json. "
            f"{SCORE_IT_ELSEWHERE}"
        )
    saved = saved_class(config, adapter)
    saved = _RENAMED.get(saved, saved)
    # An adapter's base is usually saved for another task, and a language model often without its tied head.
    needs_same_head = bool(saved) and adapter is None and not model.can_generate()
    if is_custom_class(saved) or (needs_same_head and _head(saved) != _head(loaded)):
        raise other_class_error(source, saved, adapter, loaded)


def other_class_error(source: str, saved: str, adapter: Adapter | None, loaded: str | None = None) -> InputError:
    """`loaded` is the class that would run it, where the task is known."""
    if adapter and saved == adapter.trained_class:
        key, file = "base_model_class", Path(source) / ADAPTER_CONFIG
    else:
        is_from_base = adapter and not has_file(source, CONFIG, adapter.commit)
        key, file = "architectures", Path(adapter.base if adapter and is_from_base else source) / CONFIG
    return InputError(
        f"{source}: was saved from the class {saved}, which may compute its logits in its own way, such as by mean "
        "pooling. The bundle would then not be this model.\n"
        f"If it gives the same logits as {loaded or 'a class of transformers'}, put that class's name in its place, "
        f'under "{key}" in {file}.\n{SCORE_IT_ELSEWHERE}'
    )


def _head(class_name: str) -> str:
    """Families that share their code, such as RoBERTa and XLM-R, are often saved under each other's names."""
    return class_name.rpartition("For")[2]


def _auto_class(model: PreTrainedModel) -> str:
    if model.can_generate():
        return "AutoModelForSeq2SeqLM" if model.config.is_encoder_decoder else "AutoModelForCausalLM"
    return f"AutoModelFor{_head(type(model).__name__)}"
