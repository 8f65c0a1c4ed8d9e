"""Dropout keys: all the randomness of a pass, as a function of the seed, the input and the sample number.

A key is the four coefficients of a cubic polynomial modulo `PRIME`. The graph evaluates it at a number
that stands for a site and a position, to choose that position's mask.
"""

import hashlib

import numpy as np

from spscore.arrays import Ints
from spscore.engine.batching import Tokens

PRIME = 2**31 - 1
COEFFICIENTS = 4
KEY_INPUT = "dropout_key"


def dropout_keys(tokens: Tokens, seed: int, passes: int) -> Ints:
    """One row a pass: the input's own key, then a key that all inputs share in that pass.

    The shared key serves the sites that have no batch axis. Asking for more passes leaves the first unchanged.
    """
    prefix = f"{seed}:".encode()
    content = np.stack([tokens.ids, tokens.types]).astype("<i8").tobytes()
    return np.hstack([_coefficients(prefix + content, passes), _coefficients(prefix, passes)])


def _coefficients(message: bytes, passes: int) -> Ints:
    stream = hashlib.shake_128(message).digest(8 * COEFFICIENTS * passes)
    return np.asarray(np.frombuffer(stream, "<u8") % PRIME, np.int64).reshape(passes, COEFFICIENTS)
