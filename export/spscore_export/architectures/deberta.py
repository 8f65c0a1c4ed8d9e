"""DeBERTa-v3, and the DeBERTa-v2 models that have its shape."""

from typing import Any

import torch
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from spscore_export.architectures.bert import is_tagger, layer_of
from spscore_export.architectures.description import Description, Embeddings, HeadStep, RelativePositions


def describe(model: Any) -> Description | None:
    config, base = model.config, model.base_model
    if not _has_the_shape_of_v3(base):
        return None
    module, positions = base.embeddings, _positions(base.encoder)
    embeddings = Embeddings(
        module.word_embeddings, None, module.token_type_embeddings, module.LayerNorm, module.dropout.p
    )
    layers = tuple(layer_of(layer, _projections(layer.attention.self), positions) for layer in base.encoder.layer)
    tags = is_tagger(model)
    per_token = tags or hasattr(model, "qa_outputs")
    return Description(embeddings, layers, config.num_attention_heads, config.hidden_act, _head(model), per_token, tags)


def _has_the_shape_of_v3(base: Any) -> bool:
    attention = base.encoder.layer[0].attention.self
    return bool(
        attention.relative_attention
        and attention.share_att_key
        and attention.position_buckets > 0
        and {"c2p", "p2c"} <= set(attention.pos_att_type)
        and attention.all_head_size == base.config.hidden_size
        and base.encoder.conv is None
        and base.embeddings.position_embeddings is None
        and base.embeddings.embed_proj is None
    )


def _projections(attention: Any) -> tuple[torch.nn.Linear, ...]:
    return attention.query_proj, attention.key_proj, attention.value_proj


def _positions(encoder: Any) -> RelativePositions:
    buckets, reach = encoder.position_buckets, encoder.max_relative_positions
    rows = make_log_bucket_position(torch.arange(-reach, reach + 1), buckets, reach).long() + buckets
    table, dropout = encoder.get_rel_embedding().detach().numpy(), encoder.layer[0].attention.self.pos_dropout.p
    return RelativePositions(table, rows.clamp(0, 2 * buckets - 1).numpy(), dropout)


def _head(model: Any) -> tuple[HeadStep, ...]:
    if hasattr(model, "qa_outputs"):
        return (model.qa_outputs,)
    if is_tagger(model):
        return model.dropout, model.classifier
    return model.pooler.dropout, model.pooler.dense, model.config.pooler_hidden_act, model.dropout, model.classifier
