"""A checkpoint's tokenizer and length limit, made plain enough to store."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from spscore.errors import InputError, listed
from spscore_export.loading import SCORE_IT_ELSEWHERE, is_custom_class, loading

log = logging.getLogger("spscore.export")

RESERVES_POSITIONS = ("camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta")
"""These count positions from just after the padding id, so RoBERTa's table of 514 holds 512 tokens."""


def load_tokenizer(
    source: str, commit: str | None, config: PreTrainedConfig, **settings: Any
) -> PreTrainedTokenizerFast:
    save_it = f"Save the one that it was trained with: tokenizer.save_pretrained({source!r})"
    try:
        with loading(source, "tokenizer", save_it):
            _refuse_own_code(source, get_tokenizer_config(source, revision=commit), config)
            tokenizer = AutoTokenizer.from_pretrained(source, revision=commit, trust_remote_code=False, **settings)
    except InputError as error:
        # For some architectures, transformers blames a missing package where there is no file at all.
        files = [file for pattern in ("tokenizer*", "vocab*", "*.model") for file in Path(source).glob(pattern)]
        if Path(source).is_dir() and not files:
            raise InputError(f"{source}: has no tokenizer.\n{save_it}") from error
        raise
    if not isinstance(tokenizer, PreTrainedTokenizerFast):
        raise InputError(
            f"{source}: its {type(tokenizer).__name__} has no form that `tokenizers` can run.\n{SCORE_IT_ELSEWHERE}"
        )
    # Without any tokenizer file, transformers builds one that knows only the special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise InputError(f"{source}: has no tokenizer.\n{save_it}")
    if tokenizer.vocab_size > config.vocab_size:
        raise InputError(
            f"{source}: its tokenizer has {tokenizer.vocab_size:,} tokens and its model only "
            f"{config.vocab_size:,}, so they do not belong together.\n{save_it}"
        )
    if len(tokenizer) > config.vocab_size:
        added = listed(token for token, number in tokenizer.get_added_vocab().items() if number >= config.vocab_size)
        log.warning(
            "%s: a text that holds one of these will fail, since the model has no embedding for it: %s", source, added
        )
    return tokenizer


def _refuse_own_code(source: str, settings: Mapping[str, Any], config: PreTrainedConfig) -> None:
    """transformers would put a tokenizer of its own in that code's place, and the proof would agree with it."""
    auto_map = settings.get("auto_map") or {}
    # Earlier releases of transformers saved only the list of the tokenizer's classes.
    mapped = auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map
    name = settings.get("tokenizer_class") or getattr(config, "tokenizer_class", None) or ""
    plain_name = name.removesuffix("Fast")
    # transformers has dropped tokenizers that were copies of others, such as ELECTRA's, but still has their models.
    is_custom = all(map(is_custom_class, (name, plain_name, plain_name.replace("Tokenizer", "Config"))))
    if not mapped and not is_custom:
        return
    code = listed(filter(None, mapped)) if mapped else name
    edits = ["delete auto_map"] if mapped else []
    if is_custom:
        edits.append('set "tokenizer_class" to its name')
    raise InputError(
        f"{source}: its tokenizer has its own code ({code}), which spscore never runs.\n"
        f"If a class of transformers gives the same tokens, {' and '.join(edits)} in tokenizer_config.json.\n"
        f"{SCORE_IT_ELSEWHERE}"
    )


def unused_pad_id(tokenizer: PreTrainedTokenizerFast, vocabulary: int) -> int:
    """Choose a padding id that ends no input, since a decoder classifies from the last token that is not padding."""
    ending = tokenizer("a")["input_ids"][-1:]
    special = (tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.bos_token_id, *tokenizer.all_special_ids)
    candidates = (*special, vocabulary - 1, vocabulary - 2)
    return int(next(i for i in candidates if i is not None and i < vocabulary and i not in ending))


def plain_tokenizer(tokenizer: PreTrainedTokenizerFast) -> Tokenizer:
    """Return a copy without the padding and truncation that a checkpoint may have baked in."""
    plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    plain.no_padding()
    plain.no_truncation()
    return plain


def save_tokenizer(tokenizer: PreTrainedTokenizerFast, path: Path) -> None:
    plain_tokenizer(tokenizer).save(str(path), pretty=False)


def length_limit(
    config: Any, tokenizer: PreTrainedTokenizerFast, requested: int | None, usual: int, positions: int | None = None
) -> int:
    positions = positions or getattr(config, "max_position_embeddings", None) or 0
    if config.model_type in RESERVES_POSITIONS:
        positions -= config.pad_token_id + 1
    if requested is None:
        # A tokenizer that was never told its limit says 1e30.
        return int(min(n for n in (positions, tokenizer.model_max_length, usual) if n > 0))
    if 0 < positions < requested:
        raise InputError(
            f"--max-length {requested} is more than the model's {positions} positions.\nGive at most {positions}."
        )
    return requested
