"""Conversion between torch networks and ONNX scorers, which run without torch."""

import logging
import tempfile
import warnings
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic

from decoder.acoustic.neural import NeuralScorer, OutputLayer
from decoder.features.logmel import MEL_BIN_COUNT, Frames
from decoder.training.neural.network import Network


def to_scorer(network: Network, log_priors: Frames) -> NeuralScorer:
    """Export `network` to ONNX with int8 weight matrices. `log_priors` holds the log prior of each tied state."""
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        float_path, int8_path = Path(directory) / "exact.onnx", Path(directory) / "quantised.onnx"
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 100, MEL_BIN_COUNT),),
            float_path,
            input_names=["mel"],
            dynamic_axes={"mel": {1: "frames"}},
            opset_version=20,
            dynamo=False,
        )
        model = onnx.load(float_path)
        graph = model.graph
        _restore_matrix_names(graph, network)
        onnx.save(model, float_path)
        # The int8 kernels do not support the stacked matrices of TRAP's band networks.
        stacks = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 3}
        excluded = [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in stacks]
        logging.disable(logging.WARNING)
        try:
            # Seven bits: without VNNI, x86's int8 products saturate on eight.
            quantize_dynamic(float_path, int8_path, per_channel=True, reduce_range=True, nodes_to_exclude=excluded)
        finally:
            logging.disable(logging.NOTSET)
        content = int8_path.read_bytes()
    weight, bias = (parameter.detach().numpy() for parameter in (network.output.weight, network.output.bias))
    return NeuralScorer(content, OutputLayer(weight.T.copy(), bias.copy(), log_priors))


def load_weights(network: Network, scorer: NeuralScorer, *, with_output: bool = False) -> None:
    """Initialize `network` from an exported scorer of the same architecture.

    Args:
        network: The network to modify.
        scorer: The source of the weights, which are dequantized.
        with_output: Whether to copy the output layer too, which requires the same state tying.
    """
    initializers = onnx.load_from_string(scorer.network).graph.initializer
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in initializers}
    weights = network.state_dict()
    for name in weights:
        if not name.startswith("output."):
            restored = stored[name] if name in stored else (stored[f"{name}_quantized"] * stored[f"{name}_scale"]).T
            weights[name] = torch.tensor(restored)
    if with_output:
        weights["output.weight"] = torch.tensor(scorer.output.weight.T)
        weights["output.bias"] = torch.tensor(scorer.output.bias)
    network.load_state_dict(weights)


def _restore_matrix_names(graph: onnx.GraphProto, network: Network) -> None:
    """Restore the names that export drops when it transposes weight matrices. `load_weights` needs them."""
    names = {
        weight.detach().T.numpy().tobytes(): name for name, weight in network.named_parameters() if weight.ndim == 2
    }
    renamed = {tensor.name: names.get(tensor.raw_data, tensor.name) for tensor in graph.initializer}
    for tensor in graph.initializer:
        tensor.name = renamed[tensor.name]
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
