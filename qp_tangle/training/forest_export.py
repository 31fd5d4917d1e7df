"""Several scikit-learn forests as one ONNX graph, each with an input and an output of its own."""

from collections.abc import Sequence
from copy import copy
from functools import reduce

import onnx
from onnx import compose
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline, make_pipeline

from qp_tangle.detection.features import FEATURES

_UNREAD = ("nodes_hitrates", "nodes_missing_value_tracks_true")
"""Optional attributes, which take a sixth of the file."""


def forests_to_onnx(pipelines: Sequence[Pipeline]) -> onnx.ModelProto:
    """From `features0`, `features1`, … as float32 (n, 54) to probabilities (n, classes)."""
    models = [_convert(pipeline, number) for number, pipeline in enumerate(pipelines)]
    return reduce(lambda a, b: compose.merge_models(a, b, [], name="forests"), models)


def _convert(pipeline: Pipeline, number: int) -> onnx.ModelProto:
    forest = copy(pipeline[-1])
    forest.__class__ = RandomForestClassifier  # a balanced forest predicts as a plain one does
    model = to_onnx(
        make_pipeline(*pipeline[:-1], forest),
        initial_types=[("features", FloatTensorType([None, len(FEATURES)]))],
        # Dividing, as scikit-learn does, gives the same bits.
        options={id(forest): {"zipmap": False}, id(pipeline[0]): {"div": "div"}},
        target_opset={"": 18, "ai.onnx.ml": 3},
    )
    del model.graph.output[0]  # the likeliest class
    model = compose.add_prefix(model, f"{number}.")
    name = model.graph.input[0].name
    model.graph.input[0].name = f"features{number}"
    for node in model.graph.node:
        node.input[:] = [f"features{number}" if item == name else item for item in node.input]
        for attribute in [item for item in node.attribute if item.name in _UNREAD]:
            node.attribute.remove(attribute)
    return model
