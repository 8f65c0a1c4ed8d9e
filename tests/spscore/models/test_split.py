"""Which rows are held out of training. Through `finetune`, each seed would cost a training."""

import numpy as np

from spscore.data.options import ReadOptions
from spscore.models.training import read_training_set


def test_a_group_far_larger_than_the_share_is_never_held_out():
    rows = [{"premise": str(n < 180 or n), "hypothesis": str(n), "label": n % 2} for n in range(200)]
    assert {len(read_training_set(rows, ReadOptions(), 0.05, seed).heldout) for seed in range(30)} == {10}


def test_a_numpy_seed_splits_as_the_same_python_seed():
    rows = [{"text": f"text {n}", "label": "ab"[n % 2]} for n in range(20)]
    from_numpy, same, other = (read_training_set(rows, ReadOptions(), 0.2, seed) for seed in (np.int64(3), 3, 4))
    assert from_numpy == same != other
