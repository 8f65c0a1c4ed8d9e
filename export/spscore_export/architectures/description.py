"""The modules of a BERT-shaped checkpoint, under one set of names."""

from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers import PreTrainedModel

ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu")
FAMILIES = ("bert", "distilbert", "electra", "roberta", "xlm-roberta")

HeadStep = nn.Linear | nn.Dropout | str
"""A layer, a dropout site or the name of an activation."""


@dataclass(frozen=True)
class Embeddings:
    words: nn.Embedding
    positions: nn.Embedding
    types: nn.Embedding | None
    norm: nn.LayerNorm
    dropout: float
    projection: nn.Linear | None
    position_pad: int | None
    """RoBERTa counts positions from this token id, and skips the tokens that have it."""


@dataclass(frozen=True)
class Layer:
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: float
    mix: nn.Linear
    mix_dropout: float
    mix_norm: nn.LayerNorm
    up: nn.Linear
    down: nn.Linear
    down_dropout: float
    down_norm: nn.LayerNorm


@dataclass(frozen=True)
class BertParts:
    embeddings: Embeddings
    layers: tuple[Layer, ...]
    heads: int
    activation: str
    head: tuple[HeadStep, ...]
    head_reads_every_token: bool


def bert_parts(model: PreTrainedModel) -> BertParts | None:
    """None where the model is not BERT-shaped, and so has to be traced."""
    config = model.config
    if config.model_type not in FAMILIES or getattr(config, "is_decoder", False):
        return None
    distilled = config.model_type == "distilbert"
    activation = config.activation if distilled else config.hidden_act
    head = _head(model)
    if activation not in ACTIVATIONS or head is None:
        return None
    base: Any = model.base_model
    layers = map(_distilled_layer, base.transformer.layer) if distilled else map(_layer, base.encoder.layer)
    return BertParts(
        _embeddings(base), tuple(layers), config.num_attention_heads, activation, head, hasattr(model, "qa_outputs")
    )


def _embeddings(base: Any) -> Embeddings:
    module = base.embeddings
    return Embeddings(
        words=module.word_embeddings,
        positions=module.position_embeddings,
        types=getattr(module, "token_type_embeddings", None),
        norm=module.LayerNorm,
        dropout=module.dropout.p,
        projection=getattr(base, "embeddings_project", None),
        position_pad=module.position_embeddings.padding_idx,
    )


def _layer(module: Any) -> Layer:
    attention, mixed, output = module.attention.self, module.attention.output, module.output
    return Layer(
        query=attention.query,
        key=attention.key,
        value=attention.value,
        attention_dropout=attention.dropout.p,
        mix=mixed.dense,
        mix_dropout=mixed.dropout.p,
        mix_norm=mixed.LayerNorm,
        up=module.intermediate.dense,
        down=output.dense,
        down_dropout=output.dropout.p,
        down_norm=output.LayerNorm,
    )


def _distilled_layer(module: Any) -> Layer:
    attention, feed_forward = module.attention, module.ffn
    return Layer(
        query=attention.q_lin,
        key=attention.k_lin,
        value=attention.v_lin,
        attention_dropout=attention.dropout.p,
        mix=attention.out_lin,
        mix_dropout=0.0,
        mix_norm=module.sa_layer_norm,
        up=feed_forward.lin1,
        down=feed_forward.lin2,
        down_dropout=feed_forward.dropout.p,
        down_norm=module.output_layer_norm,
    )


def _head(model: Any) -> tuple[HeadStep, ...] | None:
    config = model.config
    if hasattr(model, "qa_outputs"):
        return (model.dropout, model.qa_outputs) if config.model_type == "distilbert" else (model.qa_outputs,)
    classifier = model.classifier
    if config.model_type == "distilbert":
        return model.pre_classifier, "relu", model.dropout, classifier
    if summary := getattr(model, "sequence_summary", None):
        if (config.summary_type, config.summary_activation) != ("first", "gelu"):
            return None
        steps = (summary.first_dropout, summary.summary, "gelu", summary.last_dropout, classifier)
        return tuple(step for step in steps if not isinstance(step, nn.Identity))
    if isinstance(classifier, nn.Linear):
        return model.base_model.pooler.dense, "tanh", model.dropout, classifier
    activation = "gelu" if config.model_type == "electra" else "tanh"
    return classifier.dropout, classifier.dense, activation, classifier.dropout, classifier.out_proj
