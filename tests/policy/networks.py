"""Small ONNX files with known outputs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, weights, metadata=None, **options):
    def tensors(shapes):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in shapes.items()]

    constants = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "test", tensors(inputs), tensors(outputs), constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path, **options)
    return path


def linear(path, weights, metadata=None, **options):
    """`actions = obs @ weights`."""
    width, count = np.shape(weights)
    nodes = [helper.make_node("MatMul", ["obs", "w"], ["actions"])]
    shapes = {"obs": [1, width]}, {"actions": [1, count]}
    return save(path, nodes, *shapes, {"w": np.float32(weights)}, metadata, **options)


def lstm(path, w, r, head, batch=1):
    """One LSTM layer and a linear head, with the state's inputs and outputs in unlike orders."""
    state = [1, batch, len(head)]
    nodes = [
        helper.make_node("Unsqueeze", ["obs", "axis"], ["x"]),
        helper.make_node(
            "LSTM", ["x", "w", "r", "", "", "h_in", "c_in"], ["", "h_out", "c_out"], hidden_size=len(head)
        ),
        helper.make_node("Squeeze", ["h_out", "axis"], ["h"]),
        helper.make_node("MatMul", ["h", "head"], ["actions"]),
    ]
    weights = {"w": np.float32([w]), "r": np.float32([r]), "head": np.float32(head), "axis": np.array([0])}
    inputs = {"h_in": state, "obs": [batch, w.shape[1]], "c_in": state}
    return save(path, nodes, inputs, {"c_out": state, "h_out": state, "actions": None}, weights)
