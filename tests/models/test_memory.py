import onnx
from onnx import helper

from qp_tangle.models.names import bundled_files


def with_waste(path, shape_nodes, *constants):
    """The model, with the sum of a tensor of zeros of that shape added to its output."""
    model = onnx.load(bundled_files()["amyloid"])
    output = model.graph.output[0].name
    (last,) = (node for node in model.graph.node if output in node.output)
    last.output[0] = "plain"
    model.graph.initializer.extend(
        helper.make_tensor(f"c{n}", onnx.TensorProto.INT64, [len(values)], values)
        for n, values in enumerate(constants)
    )
    model.graph.node.extend(
        [
            *shape_nodes,
            helper.make_node("ConstantOfShape", ["shape"], ["waste"]),
            helper.make_node("ReduceSum", ["waste"], ["sum"], keepdims=0),
            helper.make_node("Add", ["plain", "sum"], [output]),
        ]
    )
    onnx.save(model, path)


def test_a_graph_that_asks_for_gigabytes_is_refused(assert_refused, tmp_path):
    fixed = [helper.make_node("Identity", ["c0"], ["shape"])]
    growing = [
        helper.make_node("Shape", ["pixels"], ["size"]),
        helper.make_node("Mul", ["size", "c0"], ["shape"]),
    ]
    with_waste(tmp_path / "fixed.onnx", fixed, [800, 1000, 1000])
    with_waste(tmp_path / "growing.onnx", growing, [1, 1, 1, 1000])
    with_waste(tmp_path / "modest.onnx", growing, [1, 1, 1, 10])
    assert_refused(
        "from qp_tangle import load_model; load_model('modest.onnx')",
        {f"load_model('{name}.onnx')": "needs more memory" for name in ("fixed", "growing")},
    )
