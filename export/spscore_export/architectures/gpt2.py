"""GPT-2."""

from typing import Any

import numpy as np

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
    config, base = model.config, model.transformer
    decoder = Stack(
        words=array(base.wte.weight),
        layers=tuple(_layer(layer, config.activation_function) for layer in base.h),
        positions=array(base.wpe.weight),
        embedding_dropout=base.drop.p,
        final_norm=Norm.of(base.ln_f),
    )
    head = Dense.of(model.lm_head)
    return LanguageDescription(decoder=decoder, heads=config.n_head, head=head, most_positions=config.n_positions)


def _layer(module: Any, activation: str) -> Layer:
    own, joined = module.attn, _dense(module.attn.c_attn)
    query, key, value = map(Dense, np.split(joined.weight, 3), np.split(array(own.c_attn.bias), 3))
    return Layer(
        Attention(query, key, value, _dense(own.c_proj), own.scaling, own.attn_dropout.p),
        FeedForward(_dense(module.mlp.c_fc), _dense(module.mlp.c_proj), activation),
        norms=(Norm.of(module.ln_1), Norm.of(module.ln_2)),
        dropout=own.resid_dropout.p,
    )


def _dense(convolution: Any) -> Dense:
    """GPT-2 stores its weights as [inputs, outputs]."""
    return Dense(array(convolution.weight).T, array(convolution.bias))
