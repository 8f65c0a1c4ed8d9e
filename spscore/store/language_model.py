"""What a manifest says of a language model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChatTemplate:
    """What the model's chat template puts around one message from the user, up to where the model's reply begins."""

    before: str
    after: str
    trims: bool = False
    """Whether it strips the spaces around the message."""


@dataclass(frozen=True, kw_only=True)
class LanguageModel:
    layers: int
    """The decoder's."""
    heads: int
    key_heads: int
    head_width: int
    vocabulary: int
    start_ids: tuple[int, ...]
    """The tokens that the decoder of an encoder-decoder begins with. A model without an encoder has none."""
    end_ids: tuple[int, ...]
    chat_template: ChatTemplate | None = None

    @property
    def has_encoder(self) -> bool:
        return bool(self.start_ids)

    @property
    def cache_bytes(self) -> int:
        """The size of one token's keys and values."""
        return 2 * 4 * self.layers * self.key_heads * self.head_width


@dataclass(frozen=True, kw_only=True)
class Prompting:
    """The defaults of --chat, --stop and --max-new-tokens."""

    chat: bool | None = None
    stop: tuple[str, ...] = ()
    max_new_tokens: int | None = None


NO_PROMPTING = Prompting()
