"""Record the answer of each case that has none: `python -m tests.released.record`, with a release installed.

An answer that is already stored is never recorded again, because it is what users rely on.
"""

import json
import tempfile
from contextlib import chdir

from tests.released.cases import SUBJECTS, answer
from tests.released.replay import ANSWERS, stored_answers


def record():
    for subject, cases in SUBJECTS.items():
        stored = stored_answers(subject)
        for name in (name for name in cases if name not in stored):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                line = json.dumps([name, answer(subject, name)], separators=(",", ":"))
            with (ANSWERS / f"{subject}.jsonl").open("a", encoding="utf-8") as file:
                print(line, file=file)


if __name__ == "__main__":
    record()
