"""The texts that a model's activations are observed on. Agreement is measured on others."""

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

QUANTISING_TEXTS: tuple[tuple[str, ...], ...] = (*_PAIRS, *((text,) for text in _SINGLES), *_PASSAGES)
TAGGING_TEXTS: tuple[tuple[str, ...], ...] = tuple((text,) for *_, text in QUANTISING_TEXTS) + tuple(zip(_WITH_NAMES))
"""A tagger never sees a pair, and its activations are largest at names."""
