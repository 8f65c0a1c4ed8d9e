"""Whether a question-answering model was trained to say that there is no answer.

No configuration records that, so the model is asked some questions that its passage does not answer.
"""

from spscore.engine.engine import Engine
from spscore.store.bundle import Bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa.passages import encode_questions
from spscore.tasks.extractive_qa.spans import SpanSearch

PASSAGE = (
    "The lighthouse at the mouth of the river was built in 1874 from local granite. It is 31 metres tall, and its "
    "lamp could be seen from 20 kilometres away. The last keeper left in 1968, when the light was automated. "
    "Today the harbour trust looks after the building, and opens it to visitors in July and August."
)
UNANSWERABLE = (
    "When was the railway station built?",
    "How tall is the church spire?",
    "Who painted the town hall?",
    "What is the bridge made from?",
    "When did the last fisherman retire?",
    "How much does a ticket to the zoo cost?",
    "Which team won the rowing race?",
    "In which months is the cinema closed?",
)


def gives_empty_answers(bundle: Bundle) -> bool:
    """True where the empty answer beats every span for most of the questions."""
    engine, empty = Engine(bundle), 0
    for question in encode_questions(Encoder.of(bundle), [(asked, PASSAGE) for asked in UNANSWERABLE]):
        logits = engine.run([window.tokens for window in question.windows])
        answers, _ = SpanSearch(question, empty_answer=True).best(logits)
        empty += not answers[0].text
    return empty > len(UNANSWERABLE) / 2
