"""ModernBERT."""

from typing import Any

from torch import nn

from spscore_export.architectures.bert import is_tagger
from spscore_export.architectures.description import Description, Embeddings, Layer, RotaryPositions


def describe(model: Any) -> Description | None:
    config, base, tags = model.config, model.base_model, is_tagger(model)
    if set(base.rotary_emb.rope_type.values()) != {"default"}:
        return None
    positions = {
        kind: RotaryPositions(getattr(base.rotary_emb, f"{kind}_inv_freq").numpy(), config.max_position_embeddings)
        for kind in config.layer_types
    }
    per_token = tags or type(model).__name__.endswith("ForQuestionAnswering")
    averages = not per_token and config.classifier_pooling == "mean"
    return Description(
        Embeddings(base.embeddings.tok_embeddings, None, None, base.embeddings.norm, base.embeddings.drop.p),
        layers=tuple(_layer(layer, positions[layer.attention_type]) for layer in base.layers),
        heads=config.num_attention_heads,
        activation=config.hidden_activation,
        head=(model.head.dense, config.classifier_activation, model.head.norm, model.drop, model.classifier),
        head_reads_every_token=per_token or averages,
        tags_tokens=tags,
        averages_tokens=averages,
        final_norm=base.final_norm,
    )


def _layer(module: Any, positions: RotaryPositions) -> Layer:
    attention, feed_forward = module.attn, module.mlp
    return Layer(
        projections=(attention.Wqkv,),
        positions=positions,
        window=module.config.sliding_window if module.attention_type == "sliding_attention" else None,
        attention_dropout=attention.attention_dropout,
        mix=attention.Wo,
        mix_dropout=attention.attention_dropout or None,
        mix_norm=None if isinstance(module.attn_norm, nn.Identity) else module.attn_norm,
        up=feed_forward.Wi,
        gated=True,
        inner_dropout=feed_forward.drop.p,
        down=feed_forward.Wo,
        down_dropout=None,
        down_norm=module.mlp_norm,
    )
