"""Whether a question-answering model was trained to say that there is no answer.

No configuration records that, so the model is asked some questions that its passage does not answer.
"""

import pyarrow as pa

from spscore.engine.engine import Engine
from spscore.store.bundle import Bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa.search import EMPTY, SpanSearch
from spscore.tasks.extractive_qa.windows import encode_windows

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
    """Return whether the empty answer beats every span for most of the questions."""
    windows = encode_windows(Encoder.of(bundle), pa.array([(asked, PASSAGE) for asked in UNANSWERABLE]))
    best = SpanSearch(windows, empty_answer=True).best(Engine(bundle).score(windows.sequences).logits)
    return bool((best.spans[:, 0] == EMPTY).mean() > 0.5)
