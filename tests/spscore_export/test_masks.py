import numpy as np
import onnx_ir as ir
import pytest

from spscore.engine.builder import IR_VERSION, OPSET, Builder
from spscore.engine.keys import dropout_keys
from spscore.engine.sequences import Sequences, Tokens
from spscore.engine.sessions import open_session
from spscore_export.graphs.masks import MaskBuilder

RATE = 0.1
SAMPLES = 400


def keys(ids=(5, 6, 7), seed=0, passes=SAMPLES):
    return dropout_keys(Sequences.of([Tokens(np.array(ids), np.zeros(len(ids), int))]), seed, passes)[0]


def masks(key, shape):
    """What two sites of a real graph multiply by: [site, sample, *shape]."""
    x = ir.val("x", ir.DataType.FLOAT, [f"axis{i}" for i in range(len(shape) + 1)])
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": OPSET}, name="masks")
    builder = Builder(graph)
    sites = MaskBuilder(builder)
    for _ in range(2):
        dropped = sites.drop(x, shape, RATE)
        dropped.dtype = ir.DataType.FLOAT
        graph.outputs.append(dropped)
    graph.extend(builder.take_nodes())
    session = open_session(ir.to_proto(ir.Model(graph, ir_version=IR_VERSION)).SerializeToString())
    return np.array(session.run(None, {"x": np.ones((len(key), *shape), np.float32), "dropout_key": key}))


@pytest.fixture(scope="module")
def drawn():
    """[site, sample, head, query, key]"""
    return masks(keys(), (3, 6, 130))


def assert_independent(a, b):
    """Two sets of masks drop the same element as often as chance would have it, within five standard errors."""
    together = ((a == 0) & (b == 0)).mean()
    assert abs(together - RATE**2) < 5 * RATE / np.sqrt(a.size) + 2e-4


def test_masks_drop_at_the_rate_and_keep_the_mean(drawn):
    assert np.unique(drawn) == pytest.approx([0, 1 / (1 - RATE)], abs=1e-3)
    assert (drawn == 0).mean() == pytest.approx(RATE, abs=0.001)
    assert drawn.mean() == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(("axis", "lag"), [(0, 1), (1, 1), (1, 10), (2, 1), (3, 1), (3, 2), (4, 1), (4, 64)])
def test_masks_are_independent_across_sites_samples_and_positions(drawn, axis, lag):
    along = np.moveaxis(drawn, axis, 0)
    assert_independent(along[lag:], along[:-lag])


def test_no_mask_is_another_shifted_across_samples_sites_or_positions(drawn):
    rows = drawn[..., :128].reshape(-1, 128)
    # Two chunks of 4,096 choices each make 4,096² rows, so about six of these 14,400 repeat by chance.
    assert len(rows) - len(np.unique(rows, axis=0)) < 20


def test_no_element_is_dropped_more_often_than_chance_allows(drawn):
    counts = (drawn == 0).sum(axis=1)
    assert counts.var() == pytest.approx(SAMPLES * RATE * (1 - RATE), rel=0.1)


@pytest.mark.parametrize("other", [{"ids": (5, 6, 8)}, {"seed": 1}])
def test_masks_are_independent_across_examples_and_seeds(drawn, other):
    assert_independent(drawn, masks(keys(**other), (3, 6, 130)))


def test_padding_and_further_samples_move_no_mask(drawn):
    assert np.array_equal(masks(keys(passes=10), (3, 4, 70)), drawn[:, :10, :, :4, :70])
