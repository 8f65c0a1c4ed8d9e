"""The architectures that have a tuned graph, by transformers' `model_type`."""

from collections.abc import Callable

from transformers import PreTrainedModel

from spscore_export.architectures import bert, distilbert
from spscore_export.architectures.description import ACTIVATIONS, Description

ARCHITECTURES: dict[str, Callable[[PreTrainedModel], Description | None]] = {
    "bert": bert.describe,
    "distilbert": distilbert.describe,
    "electra": bert.describe,
    "roberta": bert.describe,
    "xlm-roberta": bert.describe,
}


def describe(model: PreTrainedModel) -> Description | None:
    """Return None for a model that a tuned graph cannot express, which is then traced."""
    describe_model = ARCHITECTURES.get(model.config.model_type)
    description = describe_model(model) if describe_model else None
    return description if description and description.activation in ACTIVATIONS else None
