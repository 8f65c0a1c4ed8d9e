"""BART, as a model that generates."""

from typing import Any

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


def describe(model: Any) -> LanguageDescription | None:
    config = model.config
    if not config.is_encoder_decoder or config.encoder_attention_heads != config.decoder_attention_heads:
        return None
    return LanguageDescription(
        encoder=_stack(model.model.encoder, config.activation_function),
        decoder=_stack(model.model.decoder, config.activation_function),
        heads=config.decoder_attention_heads,
        head=Dense(array(model.lm_head.weight), array(model.final_logits_bias[0])),
        most_positions=config.max_position_embeddings,
    )


def _stack(module: Any, activation: str) -> Stack:
    return Stack(
        words=array(module.embed_tokens.weight),
        word_scale=getattr(module.embed_tokens, "embed_scale", 1),
        layers=tuple(_layer(layer, activation) for layer in module.layers),
        positions=array(module.embed_positions.weight[module.embed_positions.offset :]),
        embedding_norm=Norm.of(module.layernorm_embedding),
        embedding_dropout=module.dropout,
        norms_first=False,
    )


def _layer(module: Any, activation: str) -> Layer:
    crosses = hasattr(module, "encoder_attn")
    norms = [module.self_attn_layer_norm, *([module.encoder_attn_layer_norm] if crosses else [])]
    return Layer(
        _attention(module.self_attn),
        FeedForward(Dense.of(module.fc1), Dense.of(module.fc2), activation, dropout=module.activation_dropout),
        norms=tuple(map(Norm.of, [*norms, module.final_layer_norm])),
        dropout=module.dropout,
        cross_attention=_attention(module.encoder_attn) if crosses else None,
    )


def _attention(module: Any) -> Attention:
    query, key, value, mix = map(Dense.of, (module.q_proj, module.k_proj, module.v_proj, module.out_proj))
    return Attention(query, key, value, mix, module.scaling, module.dropout)
