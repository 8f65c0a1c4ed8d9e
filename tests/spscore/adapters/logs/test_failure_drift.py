"""A rise in failed requests is a drift, though the answers that remain look as they did."""

import math

import numpy as np
import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import batch_line, chat


def week(failing, seed):
    generator = np.random.default_rng(seed)
    answers = (chat({"Yes": math.log(chance), ".": 0.0}) for chance in generator.uniform(0.5, 1, 400))
    return [
        batch_line(str(row), {"error": {"message": "busy"}}, 500)
        if row < failing * 400
        else batch_line(str(row), answer)
        for row, answer in enumerate(answers)
    ]


@pytest.mark.parametrize(("before", "now", "drifted"), [(0, 0.8, True), (0, 0.02, False), (0.3, 0.3, False)])
def test_many_more_failed_requests_are_a_drift(before, now, drifted):
    rule = spscore.calibrate(week(before, 0), method="maxprob", target_coverage=0.5)
    assert spscore.check(week(now, 1), threshold=rule, fail_on_drift=True).drift[0].drifted is drifted
