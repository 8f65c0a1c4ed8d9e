"""Random forests: fitted by scikit-learn, then stored and run as ONNX tree ensembles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.engine.sessions import available_cores
from spscore.errors import InputError
from spscore.estimators.formulas import session_of

TREES = 200
LEAF_ROWS = 20
"""scikit-learn's default of one ties a quarter of the rows at a confidence of 1."""
MANY_ROWS = 10_000
LARGE_FOREST = {"n_estimators": 100, "max_samples": 4000}
"""Above `MANY_ROWS`, each tree draws only some of the rows. Such trees differ more, and together rank as well."""
_LEAF = -1


def fit_classifier(features: Floats, correct: Bools) -> bytes:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(**_settings(len(features))).fit(features, correct)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return _to_onnx(trees, [tree.value[:, 0] @ forest.classes_ for tree in trees], features.shape[1])


def fit_regressor(features: Floats, target: Floats) -> bytes:
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(**_settings(len(features))).fit(features, target)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return _to_onnx(trees, [tree.value[:, 0, 0] for tree in trees], features.shape[1])


def apply_forest(graph: bytes, features: Floats) -> Floats:
    session = session_of(graph)
    if session.get_inputs()[0].shape[1] != features.shape[1]:
        raise InputError(
            "the calibrator was fitted on rows with a different number of texts.\n"
            "Fit it on held-out rows that are laid out like the ones to score."
        )
    # scikit-learn chose its thresholds among float32 values.
    rounded = features.astype(np.float32).astype(np.float64)
    confidence: Floats = session.run(None, {"features": rounded})[0][:, 0]
    return confidence


def _settings(rows: int) -> dict[str, int]:
    usual = {"n_estimators": TREES, "min_samples_leaf": LEAF_ROWS, "random_state": 0, "n_jobs": available_cores()}
    return usual | LARGE_FOREST if rows > MANY_ROWS else usual


def _to_onnx(trees: Sequence[Any], values: Sequence[Floats], width: int) -> bytes:
    """`values` holds each tree's output at each of its nodes."""
    import onnx_ir as ir

    parts: dict[str, list[Any]] = {}
    branches = leaves = 0
    for tree, value in zip(trees, values, strict=True):
        is_leaf = tree.children_left == _LEAF
        # ONNX numbers branches and leaves separately, and its root is a branch even where the tree never split.
        number = np.where(is_leaf, leaves + is_leaf.cumsum(), branches + (~is_leaf).cumsum()) - 1
        splits = np.flatnonzero(~is_leaf) if tree.node_count > 1 else np.zeros(1, int)
        left, right = (np.maximum(children[splits], 0) for children in (tree.children_left, tree.children_right))
        for name, part in {
            "tree_roots": [branches],
            "nodes_featureids": np.maximum(tree.feature[splits], 0),
            "nodes_splits": tree.threshold[splits],
            "nodes_truenodeids": number[left],
            "nodes_trueleafs": is_leaf[left].astype(int),
            "nodes_falsenodeids": number[right],
            "nodes_falseleafs": is_leaf[right].astype(int),
            "leaf_weights": value[is_leaf],
        }.items():
            parts.setdefault(name, []).append(part)
        branches, leaves = branches + len(splits), leaves + int(is_leaf.sum())

    arrays = {name: np.concatenate(part) for name, part in parts.items()}
    attributes: dict[str, Any] = {
        **{name: ir.tensor(a) if a.dtype.kind == "f" else a.tolist() for name, a in arrays.items()},
        "nodes_modes": ir.tensor(np.zeros(branches, np.uint8)),  # go left where feature <= threshold
        "leaf_targetids": [0] * leaves,
        "n_targets": 1,
        "aggregate_function": 0,  # the mean
    }
    features = ir.val("features", ir.DataType.DOUBLE, ["rows", width])
    confidence = ir.val("confidence", ir.DataType.DOUBLE, ["rows", 1])
    node = ir.node("TreeEnsemble", [features], attributes, domain="ai.onnx.ml", outputs=[confidence])
    graph = ir.Graph([features], [confidence], nodes=[node], opset_imports={"": 20, "ai.onnx.ml": 5}, name="forest")
    return bytes(ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString())
