"""BERT, and the families that share its modules: RoBERTa, XLM-R and ELECTRA."""

from typing import Any

from torch import nn

from spscore_export.architectures.description import Description, Embeddings, HeadStep, Layer, RelativePositions


def describe(model: Any) -> Description | None:
    config, base, head = model.config, model.base_model, _head(model)
    if head is None or getattr(config, "is_decoder", False):
        return None
    layers, tags = tuple(layer_of(layer, _projections(layer)) for layer in base.encoder.layer), is_tagger(model)
    heads, per_token = config.num_attention_heads, tags or hasattr(model, "qa_outputs")
    return Description(embeddings_of(base), layers, heads, config.hidden_act, head, per_token, tags)


def is_tagger(model: Any) -> bool:
    return type(model).__name__.endswith("ForTokenClassification")


def embeddings_of(base: Any) -> Embeddings:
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


def _projections(module: Any) -> tuple[nn.Linear, ...]:
    attention = module.attention.self
    return attention.query, attention.key, attention.value


def layer_of(module: Any, projections: tuple[nn.Linear, ...], positions: RelativePositions | None = None) -> Layer:
    attention, mixed, output = module.attention.self, module.attention.output, module.output
    return Layer(
        projections=projections,
        positions=positions,
        attention_dropout=attention.dropout.p,
        mix=mixed.dense,
        mix_dropout=mixed.dropout.p,
        mix_norm=mixed.LayerNorm,
        up=module.intermediate.dense,
        down=output.dense,
        down_dropout=output.dropout.p,
        down_norm=output.LayerNorm,
    )


def _head(model: Any) -> tuple[HeadStep, ...] | None:
    if hasattr(model, "qa_outputs"):
        return (model.qa_outputs,)
    config, classifier = model.config, model.classifier
    if is_tagger(model):
        return model.dropout, classifier
    if summary := getattr(model, "sequence_summary", None):
        if (config.summary_type, config.summary_activation) != ("first", "gelu"):
            return None
        steps = (summary.first_dropout, summary.summary, "gelu", summary.last_dropout, classifier)
        return tuple(step for step in steps if not isinstance(step, nn.Identity))
    if isinstance(classifier, nn.Linear):
        return model.base_model.pooler.dense, "tanh", model.dropout, classifier
    activation = "gelu" if config.model_type == "electra" else "tanh"
    return classifier.dropout, classifier.dense, activation, classifier.dropout, classifier.out_proj
