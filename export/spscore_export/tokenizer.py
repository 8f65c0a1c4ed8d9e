"""A checkpoint's tokenizer and length limit, made plain enough to store."""

import logging
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerFast

from spscore.errors import InputError, listed

log = logging.getLogger("spscore.export")

RESERVES_POSITIONS = ("camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta")
"""These count positions from just after the padding id, so RoBERTa's table of 514 holds 512 tokens."""


def load_tokenizer(source: str, config: PreTrainedConfig) -> PreTrainedTokenizerFast:
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if not isinstance(tokenizer, PreTrainedTokenizerFast):
        raise InputError(f"{source}: its {type(tokenizer).__name__} has no form that `tokenizers` can run.")
    # Without any tokenizer file, transformers builds one that knows only the special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise InputError(
            f"{source}: has no tokenizer.\nSave the one that it was trained with: tokenizer.save_pretrained(DIR)"
        )
    if tokenizer.vocab_size > config.vocab_size:
        raise InputError(
            f"{source}: its tokenizer has {tokenizer.vocab_size:,} tokens and its model only "
            f"{config.vocab_size:,}, so they do not belong together."
        )
    if len(tokenizer) > config.vocab_size:
        added = listed(token for token, number in tokenizer.get_added_vocab().items() if number >= config.vocab_size)
        log.warning(
            "%s: a text that holds one of these will fail, since the model has no embedding for it: %s", source, added
        )
    return tokenizer


def plain_tokenizer(tokenizer: PreTrainedTokenizerFast) -> Tokenizer:
    """Return a copy without the padding and truncation that a checkpoint may have baked in."""
    plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    plain.no_padding()
    plain.no_truncation()
    return plain


def save_tokenizer(tokenizer: PreTrainedTokenizerFast, path: Path) -> None:
    plain_tokenizer(tokenizer).save(str(path), pretty=False)


def length_limit(config: Any, tokenizer: PreTrainedTokenizerFast, requested: int | None, usual: int) -> int:
    positions = getattr(config, "max_position_embeddings", None) or 0
    if config.model_type in RESERVES_POSITIONS:
        positions -= config.pad_token_id + 1
    if requested is None:
        # A tokenizer that was never told its limit says 1e30.
        return int(min(n for n in (positions, tokenizer.model_max_length, usual) if n > 0))
    if 0 < positions < requested:
        raise InputError(f"--max-length {requested} is more than the model's {positions} positions.")
    return requested
