"""PyraNet prediction in ONNX Runtime, from bytes: the exported graph, and faster rewrites of it."""

import os

import numpy as np
import onnx
import onnxruntime
from common import Array, Case, Forms, Work, flat, report
from onnx import helper, numpy_helper, shape_inference, utils


def with_masked_product(case: Case, model: onnx.ModelProto) -> onnx.ModelProto:
    """Replaces the first layer's multiplication and pooling with one matrix product."""
    nodes, weight = list(model.graph.node), case.tensors["pyramid.0.weight"]
    pool = next(index for index, node in enumerate(nodes) if node.op_type == "AveragePool")
    matrix = (weight.reshape(len(weight), -1, 1) * np.kron(*case.bands()[0])).swapaxes(0, 1).reshape(weight[0].size, -1)
    shape = np.array([0, *case.tensors["pyramid.0.bias"].shape])
    constants = [tensor for tensor in model.graph.initializer if tensor.name != nodes[pool - 1].input[1]]
    constants += [numpy_helper.from_array(matrix, "matrix"), numpy_helper.from_array(shape, "shape")]
    nodes[pool - 1 : pool + 1] = [
        helper.make_node("Flatten", nodes[pool - 1].input[:1], ["rows"]),
        helper.make_node("MatMul", ["rows", "matrix"], ["sums"]),
        helper.make_node("Reshape", ["sums", "shape"], nodes[pool].output),
    ]
    graph = helper.make_graph(nodes, "masked", model.graph.input, model.graph.output, constants)
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


def prune_to_outputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """Removes the confidence and the out-of-distribution test, which run even if they are not requested."""
    return utils.Extractor(shape_inference.infer_shapes(model)).extract_model(["images"], ["outputs"])


def forms(case: Case) -> Forms:
    images, _ = case.arrays()
    exported = onnx.load(case.model.with_suffix(".onnx"))

    def in_form(model: onnx.ModelProto, batch: int) -> tuple[Work, Array]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if batch == 1 else len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        feeds = [{"images": images[at : at + batch]} for at in range(0, len(images), batch)]
        return lambda: [session.run(["outputs"], feed) for feed in feeds], flat(
            session.run(["outputs"], {"images": images[:16]})
        )

    graphs = {"as exported": exported}
    if case.input_planes:
        graphs["outputs only"] = prune_to_outputs(exported)
    else:
        graphs["masked product"] = with_masked_product(case, exported)
    batches = [1] if case.work == "predict-one" else [16, 64, 256] if case.input_planes else [256, 4096]
    return {
        f"ONNX Runtime, {name}, batch {batch}": in_form(graph, batch)
        for name, graph in graphs.items()
        for batch in batches
    }


if __name__ == "__main__":
    report(forms, lambda case: len(case.arrays()[0]) if case.work == "predict-one" else 1)
