"""DistilBERT."""

from typing import Any

from spscore_export.architectures.bert import embeddings_of, is_tagger
from spscore_export.architectures.description import Description, HeadStep, Layer


def describe(model: Any) -> Description:
    config, base, tags = model.config, model.base_model, is_tagger(model)
    layers, per_token = tuple(map(_layer, base.transformer.layer)), tags or hasattr(model, "qa_outputs")
    head: tuple[HeadStep, ...] = (
        (model.dropout, model.classifier if tags else model.qa_outputs)
        if per_token
        else (model.pre_classifier, "relu", model.dropout, model.classifier)
    )
    return Description(embeddings_of(base), layers, config.n_heads, config.activation, head, per_token, tags)


def _layer(module: Any) -> Layer:
    attention, feed_forward = module.attention, module.ffn
    return Layer(
        projections=(attention.q_lin, attention.k_lin, attention.v_lin),
        attention_dropout=attention.dropout.p,
        mix=attention.out_lin,
        mix_dropout=None,
        mix_norm=module.sa_layer_norm,
        up=feed_forward.lin1,
        down=feed_forward.lin2,
        down_dropout=feed_forward.dropout.p,
        down_norm=module.output_layer_norm,
    )
