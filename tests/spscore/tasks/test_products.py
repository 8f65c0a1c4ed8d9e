import math

import numpy as np
import pytest

from spscore.tasks.probabilities import Factors, stored_product


def test_a_row_multiplies_its_factors_and_a_row_without_any_is_certain():
    factors = Factors(np.array([[0.9, 0.1], [0.2, 0.8], [0.4, 0.6]]), np.array([0, 2, 0, 1, 0]), np.array([0, 1, 0]))
    assert np.exp(factors.log_product) == pytest.approx([1, 0.72, 1, 0.4, 1])
    assert factors.least(factors.of_chosen) == pytest.approx([1, 0.8, 1, 0.4, 1])


def test_a_product_too_small_for_a_float_keeps_its_rank():
    stored = stored_product(np.array([0, -1, -690, -691, -1000, -1e6]))
    assert (np.diff(stored) < 0).all()
    assert stored[[1, 4]] == pytest.approx([math.exp(-1), 1e-300 * math.log(1e-300) / -1000], rel=1e-12, abs=0)
