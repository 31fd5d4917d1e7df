"""Several scikit-learn forests as one ONNX graph, each with an input and an output of its own."""

from collections.abc import Sequence
from copy import copy
from functools import reduce

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline

from qp_tangle.detection.features import FEATURES

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_UNREAD = ("nodes_hitrates", "nodes_missing_value_tracks_true")
"""Optional attributes, which take a sixth of the file."""


def forests_to_onnx(pipelines: Sequence[Pipeline]) -> onnx.ModelProto:
    """From `0.features`, `1.features`, … as float32 (n, 54) to probabilities (n, classes)."""
    models = [_convert(pipeline, number) for number, pipeline in enumerate(pipelines)]
    return reduce(lambda a, b: compose.merge_models(a, b, [], name="forests"), models)


def _convert(pipeline: Pipeline, number: int) -> onnx.ModelProto:
    scaler, selection, forest = pipeline
    plain = copy(forest)
    plain.__class__ = RandomForestClassifier  # a balanced forest predicts as a plain one does
    inputs = [("selected", FloatTensorType([None, forest.n_features_in_]))]
    model = to_onnx(plain, initial_types=inputs, options={"zipmap": False}, target_opset=_OPSETS)
    graph = model.graph
    for node in graph.node:
        for attribute in [item for item in node.attribute if item.name in _UNREAD]:
            node.attribute.remove(attribute)
    del graph.output[0]  # the likeliest class

    # skl2onnx takes feature elimination for a classifier, and fails on it.
    constants = {
        "mean": scaler.mean_.astype(np.float32),
        "scale": scaler.scale_.astype(np.float32),
        "columns": np.flatnonzero(selection.support_),
    }
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    graph.node.insert(0, helper.make_node("Gather", ["scaled", "columns"], ["selected"], axis=1))
    graph.node.insert(0, helper.make_node("Div", ["centred", "scale"], ["scaled"]))
    graph.node.insert(0, helper.make_node("Sub", ["features", "mean"], ["centred"]))
    shape = [None, len(FEATURES)]
    graph.input[0].CopyFrom(
        helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, shape)
    )
    return compose.add_prefix(model, f"{number}.")
