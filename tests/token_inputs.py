"""Random token sequences for a bundle, and the comparison of what two engines make of them."""

import numpy as np

from spscore.engine.sequences import Sequences, Tokens


def random_sequences(bundle, lengths, generator):
    """Each input's second half has token type 1. A model that pools over a token finds it once or twice per input."""
    inputs, pooled_id = [], bundle.manifest.pooled_id
    for length in lengths:
        ids, types = generator.integers(5, 60, length), (np.arange(length) > length // 2).astype(np.int64)
        if pooled_id is not None:
            ids[[-1, generator.integers(length)]] = pooled_id
        inputs.append(Tokens(ids, types))
    return Sequences.of(inputs)


def assert_near(got, expected, tolerance):
    """`tolerance` is the largest error, as a share of the largest value."""
    for name, wanted in vars(expected).items():
        if wanted is not None:
            # A variance rests on slopes from differences, which magnify the last bit a thousand times.
            share = max(tolerance, 1e-3) if name == "variances" else tolerance
            np.testing.assert_allclose(getattr(got, name), wanted, 0, share * np.abs(wanted).max(), err_msg=name)


def any_gradient(rows, batch):
    """A gradient at the logits that is smooth in them, so that two engines are given nearly the same."""
    return np.cos(batch.logits.astype(np.float64) / 4 + np.arange(batch.logits.shape[1]))
