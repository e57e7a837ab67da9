"""Static int8 for a network's large weight products. Scales are fixed, so no answer depends on its batch."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import nn

from echokind.runtime.engines import open_session

LARGE_WEIGHTS = 2**13
# Processors without VNNI add pairs of products in 16 bits. With weights of up to 64, the sum cannot overflow there.
MOST_WEIGHT = 64


def large_products(model: onnx.ModelProto, network: nn.Module) -> list[onnx.NodeProto]:
    """The nodes that multiply by a large weight of the network, and so never the front end's or the prototypes'.

    The exporter renames the weights that it transposes, so those are known by their values. A convolution's keeps its
    name, but takes in its batch norm.
    """
    dense = [layer.weight.detach().numpy() for layer in network.modules() if isinstance(layer, nn.Linear)]
    values = {hash(form.tobytes()) for weight in dense for form in (weight, weight.T)}
    names = tuple(f".body.{name}.weight" for name, _ in network.named_modules())
    weights = {
        tensor.name
        for tensor in model.graph.initializer
        if np.prod(tensor.dims) >= LARGE_WEIGHTS and (tensor.name.endswith(names) or hash(tensor.raw_data) in values)
    }
    return [
        node for node in model.graph.node if node.op_type in ("MatMul", "Gemm", "Conv") and node.input[1] in weights
    ]


def measure_ranges(model: onnx.ModelProto, names: list[str], stacks: Iterable[np.ndarray]) -> np.ndarray:
    """The least and the greatest value (names, 2) that each tensor takes, with zero between them."""
    graph, n_nodes, n_outputs = model.graph, len(model.graph.node), len(model.graph.output)
    probes = [
        helper.make_node(op, [name], [f"{name}.{op}"], keepdims=0)
        for name in names
        for op in ("ReduceMin", "ReduceMax")
    ]
    outputs = [probe.output[0] for probe in probes]
    graph.node.extend(probes)
    graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, []) for name in outputs)
    session = open_session(model.SerializeToString())
    del graph.node[n_nodes:], graph.output[n_outputs:]
    seen = np.array([session.run(outputs, {"signal": stack}) for stack in stacks]).reshape(-1, len(names), 2)
    return np.column_stack([seen[..., 0].min(0, initial=0), seen[..., 1].max(0, initial=0)])


def quantise(model: onnx.ModelProto, network: nn.Module, stacks: Iterable[np.ndarray]) -> int:
    """Put the large products in ONNX's quantise-dequantise form, calibrated on `stacks`. Return how many there are."""
    graph, products = model.graph, large_products(model, network)
    if not products:
        return 0
    inputs = list(dict.fromkeys(node.input[0] for node in products))
    ranges = dict(zip(inputs, measure_ranges(model, inputs, stacks), strict=True))
    tensors, chosen = {tensor.name: tensor for tensor in graph.initializer}, {node.output[0] for node in products}

    def constants(stem: str, **values: np.ndarray) -> list[str]:
        graph.initializer.extend(numpy_helper.from_array(value, f"{stem}.{name}") for name, value in values.items())
        return [f"{stem}.{name}" for name in values]

    nodes = []
    for node in graph.node:
        if node.output[0] in chosen:
            stem, (low, high) = f"{node.output[0]}.input", ranges[node.input[0]]
            scale = max(high - low, 1e-20) / 255
            coding = constants(stem, scale=np.array(scale, np.float32), zero=np.array(round(-low / scale), np.uint8))
            nodes.append(helper.make_node("QuantizeLinear", [node.input[0], *coding], [f"{stem}.codes"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{stem}.codes", *coding], [stem]))

            axis, weight = _output_axis(node), f"{node.output[0]}.weight"
            codes, scales = _in_int8(numpy_helper.to_array(tensors[node.input[1]]), axis)
            coded = constants(weight, codes=codes, scale=scales, zero=np.zeros(len(scales), np.int8))
            nodes.append(helper.make_node("DequantizeLinear", coded, [weight], axis=axis))
            node.input[:2] = [stem, weight]
        nodes.append(node)
    used = {name for node in nodes for name in node.input}
    for field, kept in ((graph.node, nodes), (graph.initializer, [t for t in graph.initializer if t.name in used])):
        del field[:]
        field.extend(kept)
    return len(products)


def _output_axis(node: onnx.NodeProto) -> int:
    is_transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
    return 0 if node.op_type == "Conv" or is_transposed else 1


def _in_int8(weight: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and a scale for each output channel."""
    others = tuple(other for other in range(weight.ndim) if other != axis)
    scales = np.maximum(np.abs(weight).max(others, keepdims=True), 1e-12) / MOST_WEIGHT
    return np.round(weight / scales).astype(np.int8), scales.ravel().astype(np.float32)
