"""Dropout keys: all the randomness of a pass, as a function of the seed, the input and the sample number.

A key is the four coefficients of a cubic polynomial modulo `PRIME`. The graph evaluates it at a number
that stands for a site and a position, to choose that position's mask.
"""

import hashlib
from itertools import pairwise

import numpy as np

from spscore.arrays import Ints
from spscore.engine.sequences import Sequences

PRIME = 2**31 - 1
COEFFICIENTS = 4
CHUNK = 64
"""The number of consecutive elements whose mask one value of the polynomial chooses."""
KEY_INPUT = "dropout_key"


def dropout_keys(sequences: Sequences, seed: int, passes: int) -> Ints:
    """Return [inputs, passes, 2 × COEFFICIENTS]: each input's own key, then a key that all inputs share in that pass.

    The shared key serves the sites that have no batch axis. Asking for more passes leaves the first ones unchanged.
    """
    prefix = f"{seed}:".encode()
    ids, types = (array.astype("<i8").tobytes() for array in (sequences.ids, sequences.types))
    messages = [prefix + ids[start:end] + types[start:end] for start, end in pairwise((8 * sequences.offsets).tolist())]
    input_keys, shared_keys = _coefficients(messages, passes), _coefficients([prefix], passes)
    return np.concatenate(np.broadcast_arrays(input_keys, shared_keys), axis=-1)


def _coefficients(messages: list[bytes], passes: int) -> Ints:
    stream = b"".join([hashlib.shake_128(message).digest(8 * COEFFICIENTS * passes) for message in messages])
    return np.asarray(np.frombuffer(stream, "<u8") % PRIME, np.int64).reshape(-1, passes, COEFFICIENTS)
