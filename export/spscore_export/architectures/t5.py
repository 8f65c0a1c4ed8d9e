"""T5, and the families that share its modules: Flan-T5 and mT5."""

from typing import Any

import torch

from spscore_export.architectures.language_description import (
    Attention,
    Dense,
    FeedForward,
    LanguageDescription,
    Layer,
    Norm,
    Stack,
    array,
)


def describe(model: Any) -> LanguageDescription:
    config = model.config
    return LanguageDescription(
        encoder=_stack(model.encoder, config.dense_act_fn),
        decoder=_stack(model.decoder, config.dense_act_fn),
        heads=config.num_heads,
        head=Dense.of(model.lm_head),
        head_scale=config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1,
    )


def _stack(module: Any, activation: str) -> Stack:
    # The first layer's bias serves them all. Every key beyond `reach` falls in the last bucket of its side.
    first = module.block[0].layer[0].SelfAttention
    reach, count = first.relative_attention_max_distance, first.relative_attention_num_buckets
    buckets = first._relative_position_bucket(torch.arange(-reach, reach + 1), not module.is_decoder, count, reach)
    return Stack(
        words=array(module.embed_tokens.weight),
        layers=tuple(_layer(block.layer, activation) for block in module.block),
        distance_bias=array(first.relative_attention_bias(buckets)),
        embedding_dropout=module.dropout.p,
        final_norm=Norm.of(module.final_layer_norm),
        final_dropout=module.dropout.p,
    )


def _layer(blocks: Any, activation: str) -> Layer:
    dense = blocks[-1].DenseReluDense
    up, gate = (dense.wi, None) if hasattr(dense, "wi") else (dense.wi_0, Dense.of(dense.wi_1))
    return Layer(
        _attention(blocks[0].SelfAttention),
        FeedForward(Dense.of(up), Dense.of(dense.wo), activation, gate, dense.dropout.p),
        norms=tuple(Norm.of(block.layer_norm) for block in blocks),
        dropout=blocks[0].dropout.p,
        cross_attention=_attention(blocks[1].EncDecAttention) if len(blocks) == 3 else None,
    )


def _attention(module: Any) -> Attention:
    query, key, value, mix = map(Dense.of, (module.q, module.k, module.v, module.o))
    return Attention(query, key, value, mix, scale=1, dropout=module.dropout)
