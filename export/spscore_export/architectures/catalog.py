"""The architectures that have a tuned graph, and the language models, by transformers' `model_type`."""

from collections.abc import Callable

from transformers import PreTrainedModel

from spscore_export.architectures import (
    bart,
    bert,
    deberta,
    distilbert,
    gpt2,
    language_description,
    llama,
    modernbert,
    t5,
)
from spscore_export.architectures.description import Description
from spscore_export.architectures.language_description import LanguageDescription

ARCHITECTURES: dict[str, Callable[[PreTrainedModel], Description | None]] = {
    "bert": bert.describe,
    "deberta-v2": deberta.describe,
    "distilbert": distilbert.describe,
    "electra": bert.describe,
    "modernbert": modernbert.describe,
    "roberta": bert.describe,
    "xlm-roberta": bert.describe,
}
LANGUAGE_MODELS: dict[str, Callable[[PreTrainedModel], LanguageDescription | None]] = {
    "bart": bart.describe,
    "gpt2": gpt2.describe,
    "llama": llama.describe,
    "mistral": llama.describe,
    "mt5": t5.describe,
    "qwen2": llama.describe,
    "qwen3": llama.describe,
    "t5": t5.describe,
}


def describe(model: PreTrainedModel) -> Description | None:
    """Return None for a model that a tuned graph cannot express, which is then traced."""
    describe_model = ARCHITECTURES.get(model.config.model_type)
    description = describe_model(model) if describe_model else None
    return description if description and description.has_known_activations else None


def describe_language_model(model: PreTrainedModel) -> LanguageDescription | None:
    """Return None for a configuration that the graphs cannot express."""
    description = LANGUAGE_MODELS[model.config.model_type](model)
    return description if description and description.activations <= set(language_description.ACTIVATIONS) else None
