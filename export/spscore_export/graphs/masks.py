"""Keyed dropout masks, as graph nodes and as the NumPy definition that the proof holds them to.

A tensor's last axis is cut into chunks of `CHUNK` elements, and each chunk takes one row of a fixed bank
of Bernoulli rows. The row is chosen by a cubic polynomial, whose coefficients are the pass's key, of a
number that stands for the site and the chunk's coordinates. So any four chunks of a pass choose
independently, different keys choose independently, and padding moves no coordinate.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx_ir as ir

from spscore.arrays import Bools, Floats32, Ints
from spscore.engine.builder import Builder
from spscore.engine.keys import CHUNK, COEFFICIENTS, KEY_INPUT, PRIME
from spscore.errors import InputError
from spscore.store.bundle import Batching

BANK_ROWS = 4096
TOKENS = "tokens"

Axis = int | str
"""The size of an axis after the first: a number, `TOKENS`, or any other name for one that is not known."""


@dataclass(frozen=True)
class Site:
    """One call of dropout, numbered in the order in which PyTorch makes the calls."""

    number: int
    rate: float
    batching: Batching = "any"
    """ "any" where the first axis is the batch; see `Graph.batching` for the rest."""

    @property
    def key_columns(self) -> range:
        start = COEFFICIENTS if self.batching == "one_sample" else 0
        return range(start, start + COEFFICIENTS)


class MaskBuilder:
    """Adds the key input to a graph, and a mask at each call of `drop`."""

    def __init__(self, builder: Builder) -> None:
        self.sites: list[Site] = []
        self._builder = builder
        self._banks: dict[tuple[float, ir.DataType], ir.Value] = {}
        self._key = ir.val(KEY_INPUT, ir.DataType.INT64, ["batch", 2 * COEFFICIENTS])
        builder.graph.inputs.append(self._key)

    def drop(
        self,
        x: ir.Value,
        axes: tuple[Axis, ...],
        rate: float,
        batching: Batching = "any",
        dtype: ir.DataType = ir.DataType.FLOAT,
    ) -> ir.Value:
        if rate == 0:
            return x
        self.sites.append(site := Site(len(self.sites), rate, batching))
        return self._builder.op("Mul", x, self._mask(x, axes, site, dtype))

    def drop_part(self, x: ir.Value, coordinates: Sequence[ir.Value], rate: float, dtype: ir.DataType) -> ir.Value:
        """Drop out `x`, of five axes, which holds only some chunks of the tensor that PyTorch drops out.

        `coordinates` give each chunk's place in that tensor, for each of its axes after the batch.
        """
        if rate == 0:
            return x
        self.sites.append(site := Site(len(self.sites), rate))
        op, place = self._builder.op, self._builder.constant(np.array(scattered("site", site.number)))
        for depth, coordinate in enumerate(reversed(coordinates)):
            place = op("Add", place, op("Mul", coordinate, scattered("axis", depth)))
        chunks = op("Gather", self._bank(rate, dtype), self._rows_at(op("Mod", place, PRIME), 5, site))
        return op("Mul", x, self._joined_chunks(chunks, x, 5))

    def _mask(self, x: ir.Value, axes: tuple[Axis, ...], site: Site, dtype: ir.DataType) -> ir.Value:
        op, rank = self._builder.op, len(axes) + 1
        chunks = op("Gather", self._bank(site.rate, dtype), self._bank_rows(x, rank, site))
        return self._joined_chunks(chunks, x, rank)

    def _joined_chunks(self, chunks: ir.Value, x: ir.Value, rank: int) -> ir.Value:
        op = self._builder.op
        mask = op("Reshape", chunks, [0] * (rank - 1) + [-1])
        return op("Slice", mask, [0], op("Shape", x, start=-1), [-1])

    def _bank_rows(self, x: ir.Value, rank: int, site: Site) -> ir.Value:
        op = self._builder.op
        shape = op("Shape", x)
        batched = site.batching == "any"
        place = self._builder.constant(np.array(scattered("site", site.number)))
        for depth in range(rank - batched):
            size = op("Gather", shape, rank - 1 - depth)
            if depth == 0:
                size = op("Div", op("Add", size, CHUNK - 1), CHUNK)
            steps = op("Mul", op("Range", 0, size, 1), scattered("axis", depth))
            place = op("Add", place, op("Reshape", steps, [-1] + [1] * depth))
        return self._rows_at(op("Mod", place, PRIME), rank, site)

    def _rows_at(self, place: ir.Value, rank: int, site: Site) -> ir.Value:
        op = self._builder.op
        key = self._key if site.batching == "any" else op("Slice", self._key, [0], [1], [0])
        shape_of_key = [-1] + [1] * (rank - 1)
        return self._polynomial(
            [op("Reshape", op("Gather", key, c, axis=1), shape_of_key) for c in site.key_columns], place
        )

    def _polynomial(self, coefficients: list[ir.Value], place: ir.Value) -> ir.Value:
        op, (row, *rest) = self._builder.op, coefficients
        for coefficient in rest:
            row = op("Mod", op("Add", op("Mul", row, place), coefficient), PRIME)
        return op("Mod", row, BANK_ROWS)

    def _bank(self, rate: float, dtype: ir.DataType) -> ir.Value:
        """Return the scales that elements are multiplied by, or with a `dtype` of bool, which elements are kept."""
        if (rate, dtype) not in self._banks:
            op, bank = self._builder.op, self._builder.constant(_bank(rate))
            if dtype != ir.DataType.BOOL:
                bank = op("Mul", op("Cast", bank, to=dtype), kept_scale(rate).astype(dtype.numpy()))
            self._banks[rate, dtype] = bank
        return self._banks[rate, dtype]


def keyed_mask(key: Ints, site: Site, shape: tuple[int, ...]) -> Floats32:
    """Return the mask for one unpadded input. Its batch axis, if it has one, is of size one."""
    chunks = (*shape[:-1], -(-shape[-1] // CHUNK))
    place = np.full(chunks, scattered("site", site.number))
    for depth, coordinate in enumerate(reversed(np.indices(chunks, sparse=True))):
        place += coordinate * scattered("axis", depth)
    row = np.zeros_like(place)
    for coefficient in key[site.key_columns]:
        row = (row * (place % PRIME) + coefficient) % PRIME
    kept = _bank(site.rate)[row % BANK_ROWS].reshape(*shape[:-1], -1)[..., : shape[-1]]
    return np.asarray(kept * kept_scale(site.rate))


@cache
def _bank(rate: float) -> Bools:
    """Each column drops exactly its share of the rows, so that no unit is favoured."""
    noise = np.frombuffer(hashlib.shake_128(b"bank").digest(8 * BANK_ROWS * CHUNK), "<u8")
    ranks = noise.reshape(BANK_ROWS, CHUNK).argsort(axis=0).argsort(axis=0)
    return ranks >= _dropped_rows(rate)


def kept_scale(rate: float) -> Floats32:
    return np.array(BANK_ROWS / (BANK_ROWS - _dropped_rows(rate)), dtype=np.float32)


def _dropped_rows(rate: float) -> int:
    rows = round(rate * BANK_ROWS)
    if not 0 < rows < BANK_ROWS:
        raise InputError(f"a dropout rate of {rate:g} is too near 0 or 1 to sample.\nSet one with --dropout.")
    return rows


def scattered(kind: str, number: int) -> int:
    """A fixed arbitrary number below `PRIME`."""
    return int.from_bytes(hashlib.shake_128(f"{kind} {number}".encode()).digest(8), "little") % PRIME
