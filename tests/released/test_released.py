"""What was released gives the answers that it gave then. Keys and columns may be added, and wording may change."""

import pytest

from tests.released.cases import SUBJECTS, answer
from tests.released.replay import differences, stored_answers

# A model's float32 outputs differ in their last bits between CPUs. Arithmetic on a stored dump does not.
MODEL_TOLERANCE, DUMP_TOLERANCE = 1e-4, 1e-7
CASES = [(subject, name) for subject, cases in SUBJECTS.items() for name in cases]


@pytest.mark.parametrize(("subject", "name"), CASES, ids=[name or "no arguments" for _, name in CASES])
def test_a_released_use_gives_its_stored_answer(subject, name):
    on_dumps = subject == "spellings" or (name.startswith(("eval", "check", "gate")) and "--model" not in name)
    tolerance = DUMP_TOLERANCE if on_dumps else MODEL_TOLERANCE
    assert list(differences(answer(subject, name), stored_answers(subject)[name], tolerance)) == []


@pytest.mark.parametrize("subject", SUBJECTS)
def test_no_stored_answer_has_lost_its_case(subject):
    assert stored_answers(subject).keys() == SUBJECTS[subject].keys()


@pytest.mark.parametrize(
    "found", [{}, {"a": [1]}, {"a": [True, 0.5]}, {"a": [1, 0.51]}, {"a": [1, None]}, {"a": [1, 0.5, 2]}]
)
def test_the_comparison_notices_a_change(found):
    assert list(differences(found, {"a": [1, 0.5]}, MODEL_TOLERANCE))


@pytest.mark.parametrize("found", [{"interval": [0.1, 0.9], "se": 0.1}, {"interval": [0.2, 0.8], "se": 0.2}])
def test_the_comparison_notices_a_wider_interval(found):
    assert list(differences(found, {"interval": [0.2, 0.8], "se": 0.1}, MODEL_TOLERANCE))
