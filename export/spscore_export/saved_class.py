"""Comparing the class that a checkpoint was saved from with the class of transformers that is exported."""

import logging

import transformers
from transformers import PreTrainedConfig

from spscore.errors import InputError
from spscore_export.loading import SCORE_IT_ELSEWHERE

log = logging.getLogger("spscore.export")


def is_custom_class(name: str) -> bool:
    """Return whether a class is the user's, whose `forward` may do anything with the weights."""
    # dir() takes half a second on this module, and hasattr() would import the class.
    return bool(name) and name not in vars(transformers)["__all__"]


def check_class(source: str, saved: str, loaded: str, config: PreTrainedConfig, is_adapter: bool) -> None:
    """Weights of the same names and shapes can belong to another computation, which no proof would notice."""
    auto_class = f"AutoModelFor{loaded.rpartition('For')[2]}"
    custom_code = str(getattr(config, "auto_map", {}).get(auto_class, ""))
    if custom_code and custom_code.rpartition(".")[2] != loaded:
        raise InputError(
            f"{source}: its config.json's auto_map says that it is run by its own code ({custom_code}), which spscore "
            f"never runs.\nIf that code gives the same logits as {loaded}, delete auto_map from config.json. "
            f"{SCORE_IT_ELSEWHERE}"
        )
    # An adapter's base is usually saved for pretraining, or for another task.
    if custom_code or (saved not in ("", loaded) and (is_custom_class(saved) or not is_adapter)):
        log.warning(
            "%s: was saved from the class %s, but is exported and proved as transformers' %s.\n"
            "If that class computes its logits in another way, such as by mean pooling, the bundle is not your model.",
            *(source, custom_code or saved, loaded),
        )
