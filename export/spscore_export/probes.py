"""The texts that an export is proved on."""

_PAIRS = (
    ("The ferry left the harbour at dawn.", "A boat set out in the morning."),
    ("Two children are building a sandcastle.", "The children are asleep indoors."),
    ("My card was charged twice for one coffee.", "I would like a refund."),
    ("A woman in a red coat waits for the bus.", "She is on her way to work."),
    ("The film is slow, but the last act repays it.", "I liked it, on the whole."),
    ("How do I reset my password?", "What is the way to change a forgotten password?"),
    ("Nobody came to the meeting on Friday.", "Several people came."),
    ("Prices rose by 3.5% in the second quarter.", "Things cost more than before."),
    ("The soup was cold and the waiter was rude.", "We will not be back."),
    ("An old man plays chess in the park.", "A man is winning a game."),
    ("Who wrote the letter?", "The letter was written by the mayor in 1921."),
    ("It rained.", "The streets of the small town were wet all afternoon."),
)

_QUESTIONS = (
    "When did the ferry leave?",
    "What are the children building?",
    "What colour is the coat?",
    "By how much did prices rise?",
    "Who was rude?",
    "Where does the old man play?",
    "Who wrote the letter?",
    "In which year was the letter written?",
    "What was charged twice?",
    "On which day was the meeting?",
    "What is the woman waiting for?",
    "What was wrong with the soup?",
)

_WITH_NAMES = (
    "Amara Diallo flew from Dakar to Lisbon on Monday.",
    "Shares in Toyota and Honda rose in New York.",
    "The Red Cross sent Dutch doctors to the Mekong Delta.",
    "Liverpool beat Ajax in the Champions League.",
    "Mr Petrov told the BBC that Bulgaria would sign.",
    "Please send it to Lucy Chen at 14 Harbour Road, Auckland.",
    "Oxford University opened a laboratory near Lake Victoria.",
    "An Italian court cleared Paolo Ferri of Banca Verde.",
    "We met Hassan and Mei at the Louvre.",
    "Microsoft bought a Finnish firm in 2014.",
    "The Danube flows through Vienna and Budapest.",
    "Senator Ruiz of New Mexico spoke to NATO.",
)

OPTIONS = 4
"""Neighbouring rows of `for_agreement` that can stand for one question's options."""

ORDINARY: tuple[tuple[str, ...], ...] = _PAIRS

AWKWARD: tuple[tuple[str, ...], ...] = (
    ("Yes",),
    ("A naïve café owner in Zürich said “好” 🙂.",),
    ("  Spaces,\ttabs and\nline breaks  ", " stay as they are "),
)


def spelling(special_tokens: list[str], padding: str = "") -> tuple[str, ...]:
    """A pair whose text spells out special tokens, which changes positions and pooling in some models.

    It ends with the `padding` token, which a decoder must treat as PyTorch does.
    """
    return "Markup such as " + " or ".join(special_tokens[:8]) + " may be typed.", "It is." + padding


def longer_than(tokens: int) -> tuple[str, ...]:
    words = " ".join(first for first, _ in _PAIRS).split()
    return " ".join(words[i % len(words)] for i in range(tokens + 1)), _PAIRS[0][1]


def for_agreement() -> list[tuple[str, ...]]:
    """The pairs, each first text with the next three second texts, and the first texts alone."""
    firsts, seconds = zip(*_PAIRS, strict=True)
    crossed = [
        (first, seconds[(i + shift) % len(seconds)]) for i, first in enumerate(firsts) for shift in range(OPTIONS)
    ]
    return [*crossed, *((first,) for first in firsts)]


def sentences_for_agreement() -> list[tuple[str, ...]]:
    return [(text,) for text in (*_WITH_NAMES, *(first for first, _ in _PAIRS))]


def questions_for_agreement() -> list[tuple[str, ...]]:
    passage = " ".join(first for first, _ in _PAIRS[:4] + _PAIRS[6:10]) + " " + _PAIRS[10][1]
    return [(question, passage) for question in _QUESTIONS]
