"""The texts that lower precisions are made from and measured on: built-in ones, or a sample of the user's."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from heapq import nsmallest
from pathlib import Path

from spscore.data.dataset import check_dataset
from spscore.data.example import Example
from spscore.data.labels.synonyms import is_nli
from spscore.data.options import ReadOptions
from spscore.engine.sequences import Tokens
from spscore.errors import InputError, counted
from spscore.store.bundle import Bundle
from spscore.tasks.catalog import task_named
from spscore.tasks.encoder import Encoder
from spscore.tasks.files import open_any_table
from spscore_export import probes
from spscore_export.checkpoint import MULTIPLE_CHOICE, Checkpoint

_PAIRS = (
    ("A man in a blue shirt is fixing a bicycle on the pavement.", "A man repairs something outdoors."),
    ("Three dogs run through a field of tall grass.", "The animals are lying on a sofa."),
    ("A girl blows out the candles on a cake.", "She is turning seven today."),
    (
        "The company said on Tuesday that profits fell 12 percent to $1.4 billion.",
        "Profits dropped, the firm reported.",
    ),
    ("Why does my phone lose charge overnight?", "How can I make a battery last longer?"),
    ("well i mean we never really went there much you know", "We did not visit often."),
    ("Police arrested two men after the robbery, officials said.", "No one has been detained."),
    ("People are dancing at a street festival.", "A crowd celebrates a wedding."),
    ("The committee must approve any change to the budget.", "Budget changes need no approval."),
    ("Is it safe to travel alone in winter?", "Is travelling alone in winter safe?"),
    ("A cook chops onions in a busy kitchen.", "Someone is preparing food."),
    ("Most of the islands are uninhabited.", "Few people live on the largest island."),
)
_SINGLES = (
    "a warm , funny and quietly moving little film .",
    "Dull plot, wooden acting, and it goes on for EVER!",
    "it 's not bad , exactly , but i would n't see it twice",
    "I still haven't received my new card. Where is it?",
    "Order #48213 arrived broken; please send another.",
    "Great value",
)
_PASSAGES = (
    (
        "In what year did the canal open?",
        "Work on the canal began in 1794, under the engineer who had earlier drained the northern marshes. It opened "
        "in 1811, nine years late, and carried coal, lime and grain for 46 miles through 29 locks. Traffic fell "
        "after a railway (finished in 1848) took the same route, and the last barge passed in 1932. Volunteers have "
        "since restored about a third of it.",
    ),
    (
        "What do the leaves release?",
        "Plants use sunlight to turn water and carbon dioxide into sugar. The reaction takes place in chloroplasts, "
        "mostly in the leaves, which release oxygen as a by-product. Its rate depends on light, temperature and the "
        'supply of water; botanists call whichever is scarcest the "limiting factor".',
    ),
    (
        "Who scored the winning goal?",
        "The home side won the final 2-1 on Saturday night in front of 61,000 people. Their captain, who had missed "
        "the semi-final through injury, headed the winner in the 88th minute. The visitors had led at half time.",
    ),
    (
        "Why did the assembly refuse to ratify the treaty?",
        "By the spring of 1683 the duchy had been at war for eleven years, and its treasury was empty. The regent, "
        "Margarethe of Halm, sent envoys to the coast with orders to accept almost any terms. The treaty that they "
        "brought back surrendered two border forts and the right to levy tolls on the river, but left the ruling house "
        "in place. The assembly, most of whose members were merchants, refused to ratify it because the tolls paid the "
        "interest on their loans. Historians disagree about what followed: older accounts describe a coup, while the "
        "town records (rediscovered in the 1970s) suggest a negotiated settlement, under which the debt was converted "
        "into grants of forest land. Peace was proclaimed on 2 November, and lasted for two generations.",
    ),
    (
        "How many bits does the checksum take up?",
        "A packet consists of a header, a payload and a trailer. The header holds the addresses of the sender and the "
        "receiver, a sequence number, and a 16-bit checksum that lets routers detect corruption. Because packets may "
        "travel by different routes, they can arrive out of order; the receiving computer therefore stores them in a "
        "buffer until the gaps are filled. If no acknowledgement comes back within a fixed time, typically 200 "
        "milliseconds, the sender transmits the packet again and halves its rate. This mechanism, known as congestion "
        "control, was added after the network repeatedly collapsed under load. Critics note that it performs poorly on "
        "wireless links, where losses are caused by interference rather than by traffic.",
    ),
    (
        "Which institution trains most of the region's nurses?",
        "The province has a population of roughly 4.2 million, of whom 38% live in the capital. Its economy was long "
        "dominated by wool, timber and copper, although tourism and financial services now employ more people. The "
        "climate is mild and wet in the west, and semi-arid beyond the mountains, where summer temperatures exceed 40 "
        "degrees. Education is compulsory between the ages of six and sixteen. There are three public universities, "
        "and the Lakeside Institute of Health, founded by a religious order, trains most of the region's nurses. The "
        "legislature has 75 members, elected every four years by proportional representation, and no party has won a "
        "majority since the constitution was amended.",
    ),
)
_LONG_SINGLES = (
    "I went in with low expectations, having hated the book, and for the first half hour I thought I'd been wrong. The "
    "photography is lovely and the girl who plays the younger sister is a real find. Then the plot starts.<br /><br />"
    "Nobody in this movie behaves like a human being. They split up, they go into the cellar, they explain things to "
    "each other that they both already know. My wife fell asleep. The ending, which I won't spoil, is either very "
    "clever or a complete cheat, and a week later I still can't decide which. Worth renting on a rainy night if you "
    "like the director, but don't pay full price. 5/10",
    "Hello, I upgraded to the annual plan last Thursday and was charged twice, once for $119 and once for $128.52. I "
    "called your support line and waited forty minutes before being cut off. To be fair, the app itself has been "
    "excellent, and the new calendar is exactly what our team needed. But now two colleagues can't log in at all, "
    "and the reset link says that it has expired as soon as they click it. Could someone please refund the second "
    "payment and tell me what is going on? We have a client deadline on Monday. Many thanks in advance.",
)
_WITH_NAMES = (
    "Ingrid Halvorsen joined Nordvik Shipping in Bergen after six years at the World Bank.",
    "NAIROBI , March 4 - Kenyan runners took the first three places in the Rotterdam Marathon .",
    "3. Tomasz Wielgosz ( Poland ) 1:42.07",
    "saw radiohead w/ @jenna_k at the O2 last nite, unreal",
    "Dr. Okafor of St Mary's Hospital prescribed 20 mg of lisinopril on 12 June.",
    "Valencia 2 Real Betis 0",
    "The European Commission fined Siemens, and Germany's minister, Karl Brandt, flew to Brussels.",
    "TOKYO SHARES CLOSE HIGHER AS YEN SLIPS",
)

QUANTISING_TEXTS: tuple[tuple[str, ...], ...] = (*_PAIRS, *((text,) for text in _SINGLES + _LONG_SINGLES), *_PASSAGES)
TAGGING_TEXTS: tuple[tuple[str, ...], ...] = tuple((text,) for *_, text in QUANTISING_TEXTS) + tuple(zip(_WITH_NAMES))
"""A tagger never sees a pair, and its activations are largest at names."""


FEWEST_ROWS, MOST_ROWS = 20, 400
OBSERVED_TOKENS, COMPARED_TOKENS = 2048, 8192
LONGEST_OBSERVED, LONGEST_COMPARED = 256, 400
"""Longer texts are cut, so that the agreement rests on at least twenty rows where the sample has them."""
PAIRS_FOR_ZERO_SHOT = (
    "For zero-shot use too, --sample needs pairs: name the texts' column premise, and add a column hypothesis "
    'that holds sentences such as "This example is sport."'
)

Row = Sequence[Sequence[str]]
"""A row's model inputs, each of one text or two. Only a question with options has more than one."""


@dataclass(frozen=True)
class Sample:
    """Rows of the user's file. No text that is observed has a part in the agreement."""

    name: str
    to_observe: Sequence[Row]
    to_compare: Sequence[Row]


def read_sample(path: Path, options: ReadOptions, checkpoint: Checkpoint) -> Sample:
    """Choose rows by their hashes, so that the choice is as good as random and does not depend on their order."""
    task = task_named(checkpoint.task)
    with ExitStack() as resources:
        table = open_any_table(path, options, resources, task)
        try:
            table, layout = task.layout(table, replace(options, ignore_gold=True), checkpoint.labels)
        except InputError as error:
            if is_nli(checkpoint.labels):
                raise InputError(f"{error}\n{PAIRS_FOR_ZERO_SHOT}") from error
            raise
        dataset = check_dataset(table, layout, options)
        # One row of each group, so that the two halves share no premise and no passage.
        chosen = _one_of_each_group(dataset.examples())
    if len(chosen) < FEWEST_ROWS:
        kind = "passage" if checkpoint.head.finds_spans else "first text" if len(chosen[0].texts) > 1 else "text"
        raise InputError(
            f"{dataset.name}: has {counted(len(chosen), f'different {kind}')}, and --sample needs {FEWEST_ROWS}.\n"
            f"Add rows with other {kind}s, or leave --sample out."
        )
    has_options = checkpoint.task == MULTIPLE_CHOICE
    rows = [[(one.texts[0], text) for text in one.texts[1:]] if has_options else [one.texts[:2]] for one in chosen]
    return Sample(path.name, rows[::2], rows[1::2])


def observed_inputs(bundle: Bundle, checkpoint: Checkpoint, sample: Sample | None) -> list[Tokens]:
    """Return the inputs to quantise from. Built-in texts make up for a sample that is small."""
    built_in = [[texts] for texts in (TAGGING_TEXTS if checkpoint.head.tags_tokens else QUANTISING_TEXTS)]
    encoder = Encoder.of(bundle, min(LONGEST_OBSERVED, bundle.manifest.max_length))
    rows = _encoded([*(sample.to_observe if sample else ()), *built_in], encoder, checkpoint, OBSERVED_TOKENS)
    return [tokens for row in rows for tokens in row]


def compared_inputs(bundle: Bundle, checkpoint: Checkpoint, sample: Sample | None) -> list[list[Tokens]]:
    """Return the inputs of each row that the agreement is measured on."""
    encoder = Encoder.of(bundle, min(LONGEST_COMPARED, bundle.manifest.max_length))
    return _encoded(sample.to_compare if sample else _probes(checkpoint), encoder, checkpoint, COMPARED_TOKENS)


def _one_of_each_group(examples: Iterable[Example]) -> list[Example]:
    """Return the first `MOST_ROWS` groups by their hashes, each as its row with the least hash."""
    chosen: dict[int, Example] = {}
    for example in examples:
        other = chosen.get(example.group_hash)
        if other is None or example.content_hash < other.content_hash:
            chosen[example.group_hash] = example
        if len(chosen) > 2 * MOST_ROWS:
            chosen = dict(nsmallest(MOST_ROWS, chosen.items()))
    return [example for _, example in nsmallest(MOST_ROWS, chosen.items())]


def _probes(checkpoint: Checkpoint) -> list[Row]:
    if checkpoint.head.per_token:
        rows = probes.questions_for_agreement() if checkpoint.head.finds_spans else probes.sentences_for_agreement()
    else:
        rows = probes.for_agreement()
    size = probes.OPTIONS if checkpoint.task == MULTIPLE_CHOICE else 1
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _encoded(rows: Sequence[Row], encoder: Encoder, checkpoint: Checkpoint, budget: int) -> list[list[Tokens]]:
    """Encode rows until they hold `budget` tokens. Leave out those with a token that only the tokenizer has."""
    encoded: list[list[Tokens]] = []
    for row in rows:
        inputs = list(map(encoder.encode_one, row))
        if all(tokens.ids.max() < checkpoint.config.vocab_size for tokens in inputs):
            encoded.append(inputs)
            if (budget := budget - min(sum(map(len, inputs)), LONGEST_COMPARED)) <= 0:
                break
    return encoded
