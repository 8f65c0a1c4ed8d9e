"""A language model's layers in 8 bits, and whether they keep its answers."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
import pyarrow as pa

from spscore.arrays import Floats
from spscore.engine.builder import Builder
from spscore.engine.language.decoding import Ending
from spscore.engine.language.engine import LanguageEngine
from spscore.store.bundle import Agreement, Bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.language.prompts import AnswerText, PromptEncoder
from spscore.tasks.probabilities import softmax
from spscore.tasks.prompt import Prompt
from spscore_export.architectures.language_description import Dense
from spscore_export.graphs.arithmetic import product_by_blocks

# int8 is compared with fp32 on these questions, so no gold answer is needed. They run from easy to obscure, since
# rounding changes the answers that a model is unsure of.
_FAMILIES = (
    (
        "What is the capital of {}?",
        "France|Japan|Peru|Kenya|Canada|Norway|Ghana|Nepal|Bolivia|Latvia",
        "Paris|Nairobi|La Paz|Ottawa",
    ),
    (
        "Who wrote {}?",
        "Hamlet|Emma|Dracula|Ulysses|Middlemarch|Beloved|Candide|Ivanhoe|Walden|Persuasion",
        "Jane Austen|James Joyce|Voltaire|Walter Scott",
    ),
    (
        "What do {} mostly eat?",
        "cows|owls|pandas|bees|sharks|koalas|otters|moles|parrots|toads",
        "grass and leaves|fish|small insects|nectar",
    ),
    (
        "What is {} made from?",
        "paper|glass|cheese|bronze|wine|soap|tofu|linen|cement|chalk",
        "plants|sand and rock|milk or fat|two metals",
    ),
    (
        "In which century was the {} invented?",
        "telephone|telescope|bicycle|laser|piano|radio|battery|camera|zip|barometer",
        "the seventeenth|the eighteenth|the nineteenth|the twentieth",
    ),
    (
        "Which language is spoken in {}?",
        "Brazil|Austria|Egypt|Chile|Senegal|Iran|Angola|Quebec|Jordan|Malta",
        "Portuguese|French|Arabic|German",
    ),
    (
        "What is {}?",
        "2 + 2|7 + 5|9 - 3|6 times 2|half of 8|20 - 8|3 times 3|18 / 2|1 + 5|13 - 9",
        "4|6|9|12",
    ),
    (
        "Ana is a nurse in Leeds. Her brother Tom, a pilot, moved to Oslo in 2015. {}?",
        "Who is a nurse|Where does Ana work|What is Tom's job|When did Tom move|Who lives in Norway|"
        "Where does Tom live|Who flies planes|Who stayed in England|Who is Tom's sister|What does Ana do",
        "Ana|Tom|Leeds|a pilot",
    ),
    (
        "Is this review positive or negative: {}?",
        "Loved it|Never again|It was fine|Too slow|Worth the wait|Not bad at all|Cold and dear|A gem|Meh|It broke",
        "positive|negative|neutral|both",
    ),
    (
        "Which part of the body {}?",
        "pumps blood|makes bile|stores urine|senses light|digests food|makes insulin|takes in oxygen|"
        "controls balance|filters blood|stores memories",
        "the heart|the liver|the brain|the kidneys",
    ),
)

QUESTIONS = [
    (question.format(subject), options.split("|"))
    for question, subjects, options in _FAMILIES
    for subject in subjects.split("|")
]
"""Each with four options."""


LEAST_SAME = 0.98
ANSWER_TOKENS = 8
PROMPT = Prompt.parse("Question: {question}\nAnswer:")

Answers = list[tuple[object, Floats]]
"""Each row's answer, and the probabilities of its candidates."""


def int8_product(builder: Builder, dense: Dense, x: ir.Value) -> ir.Value:
    product = product_by_blocks(builder, dense.weight, x)
    return product if dense.bias is None else builder.op("Add", product, dense.bias)


def agreements(bundle: Bundle) -> tuple[Agreement, Agreement]:
    """Return how far int8 is from fp32 in the options that it chooses, and in the answers that it generates."""
    choices, texts = zip(*(_answers(bundle, precision) for precision in ("int8", "fp32")), strict=True)
    return _agreement(*choices), _agreement(*texts)


def shortfall(agreement: Agreement, kind: str) -> str | None:
    """Return why int8 is not offered, or None if it keeps enough of the answers."""
    kept = f"At export it kept {agreement.same_predictions} of {agreement.rows} {kind}"
    if agreement.same_predictions < LEAST_SAME * agreement.rows:
        return f"{kept}, and it is offered where it keeps {LEAST_SAME:.0%}."
    # So few rows can keep their answers by luck. How far their probabilities move is the steadier sign.
    if agreement.is_poor:
        return f"{kept}, but moved {agreement.mean_change:.1%} of a row's probability, so other rows would change more."
    return None


def _answers(bundle: Bundle, precision: str) -> tuple[Answers, Answers]:
    engine, tokens = LanguageEngine(bundle, precision=precision), Encoder.of(bundle)
    encoder = PromptEncoder(tokens, engine.model, PROMPT, bool(bundle.manifest.prompting.chat), lambda _: "int8")
    questions, options = zip(*QUESTIONS, strict=True)
    answers = [tuple(encoder.answers(pa.array(own), np.zeros(len(own), np.int64))) for own in options]
    lengths = np.array([[len(answer) for answer in own] for own in answers])
    prompts = encoder.encode({"question": pa.array(questions)}, max(ANSWER_TOKENS, int(lengths.max()))).prompts
    found = engine.likelihoods(prompts, answers).log_probabilities
    sums = np.add.reduceat(found, lengths.cumsum() - lengths.ravel()).reshape(lengths.shape)
    text = AnswerText(tokens.tokenizer, engine.model.end_ids, ["\n"])
    generated = engine.generate(prompts, Ending(ANSWER_TOKENS, text.has_stopped))
    products = np.exp([one.log_probabilities[:, 0].sum() for one in generated])
    texts = text.of([one.tokens.tolist() for one in generated])
    return (
        [(int(row.argmax()), row) for row in softmax(sums)],
        [(answer, np.array([product, 1 - product])) for answer, product in zip(texts, products, strict=True)],
    )


def _agreement(got: Sequence[tuple[object, Floats]], expected: Sequence[tuple[object, Floats]]) -> Agreement:
    pairs = list(zip(got, expected, strict=True))
    changes = np.nan_to_num([np.abs(ours[1] - theirs[1]).sum() / 2 for ours, theirs in pairs], nan=1)
    same = sum(ours[0] == theirs[0] for ours, theirs in pairs)
    return Agreement(len(pairs), same, float(changes.mean()), float(changes.max()))
