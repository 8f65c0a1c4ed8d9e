"""Llama, and the families that share its modules: Mistral, Qwen2 and Qwen3."""

from typing import Any

from spscore_export.architectures.language_description import (
    Attention,
    Dense,
    FeedForward,
    LanguageDescription,
    Layer,
    Norm,
    Rotary,
    Stack,
    array,
)


def describe(model: Any) -> LanguageDescription:
    config, base, rotary = model.config, model.model, model.model.rotary_emb
    decoder = Stack(
        words=array(base.embed_tokens.weight),
        layers=tuple(_layer(layer, config.hidden_act) for layer in base.layers),
        rotary=Rotary(array(rotary.inv_freq), float(rotary.attention_scaling)),
        final_norm=Norm.of(base.norm),
    )
    # Beyond these lengths, attention slides or the rotary frequencies change.
    limits = [config.max_position_embeddings, getattr(config, "sliding_window", None)]
    if rotary.rope_type == "longrope":
        limits.append(config.rope_parameters["original_max_position_embeddings"])
    return LanguageDescription(
        decoder=decoder,
        heads=config.num_attention_heads,
        head=Dense.of(model.lm_head),
        most_positions=min(filter(None, limits)),
    )


def _layer(module: Any, activation: str) -> Layer:
    own, mlp = module.self_attn, module.mlp
    query, key, value, mix = map(Dense.of, (own.q_proj, own.k_proj, own.v_proj, own.o_proj))
    head_norms = (Norm.of(own.q_norm), Norm.of(own.k_norm)) if hasattr(own, "q_norm") else (None, None)
    return Layer(
        Attention(query, key, value, mix, own.scaling, own.attention_dropout, *head_norms),
        FeedForward(Dense.of(mlp.gate_proj), Dense.of(mlp.down_proj), activation, gate=Dense.of(mlp.up_proj)),
        norms=(Norm.of(module.input_layernorm), Norm.of(module.post_attention_layernorm)),
        dropout=0,
    )
