"""Builds an ONNX graph whose matrix products run in int8."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_RUNTIME_DOMAIN = "com.microsoft"
_ROTATION_BLOCK_SIZE = 64


def quantize_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int8 values of `matrix`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=-1), 1e-12) / np.float32(127)
    return np.rint(matrix / scales[..., None]).astype(np.int8), scales


def _build_hadamard_matrix(size: int) -> np.ndarray:
    signs = (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
    matrix: np.ndarray = (signs / np.sqrt(size)).astype(np.float32)
    return matrix


class GraphBuilder:
    """Tensors are referenced by name. An array or a list that is passed instead of a name becomes a constant."""

    def __init__(self, use_rotation: bool = True) -> None:
        """A few outlier features would use the whole int8 range; `use_rotation` spreads each over its block.

        The weights get the same orthogonal rotation, so the products are unchanged.
        """
        self._use_rotation = use_rotation
        self._rotation = _build_hadamard_matrix(_ROTATION_BLOCK_SIZE)
        self._graph = helper.make_graph([], "model", [], [])
        self._quantized_activations: dict[str, tuple[str, str]] = {}

    def add_input(self, name: str, dtype: type, rank: int) -> str:
        tensor_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, tensor_type, [None] * rank))
        return name

    def add_op(self, op_type: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        output_name = f"v{len(self._graph.node)}"
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._graph.node.append(helper.make_node(op_type, input_names, [output_name], domain=domain, **attributes))
        return output_name

    def add_fused_op(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_op(op_type, *inputs, domain=_RUNTIME_DOMAIN, **attributes)

    def add_linear(self, x: str, weight: np.ndarray, bias: np.ndarray | None = None) -> str:
        """Quantization is per token, so the result for a token does not depend on the rest of the batch."""
        quantized_x, token_scales = self._quantize_activations(x)
        if self._use_rotation:
            weight = (weight.reshape(-1, _ROTATION_BLOCK_SIZE) @ self._rotation).reshape(weight.shape)
        quantized_weight, row_scales = quantize_rows(weight)
        unscaled_product = self.add_fused_op(
            "MatMulIntegerToFloat", quantized_x, quantized_weight.T, np.float32(1 / 127), row_scales, np.uint8(128)
        )
        product = self.add_op("Mul", unscaled_product, token_scales)
        return product if bias is None else self.add_op("Add", product, bias)

    def split_heads(self, x: str, head_count: int) -> str:
        """(batch, tokens, features) -> (batch, head_count, tokens, features per head)"""
        return self.add_op("Transpose", self.add_op("Reshape", x, [0, 0, head_count, -1]), perm=[0, 2, 1, 3])

    def add_attention(self, scores: str, values: str) -> str:
        weighted_values = self.add_op("MatMul", self.add_op("Softmax", scores), values)
        return self.add_op("Reshape", self.add_op("Transpose", weighted_values, perm=[0, 2, 1, 3]), [0, 0, -1])

    def serialize_model(self, output_name: str) -> bytes:
        self._graph.output.append(helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, None))
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        content: bytes = helper.make_model(self._graph, opset_imports=opsets, ir_version=10).SerializeToString()
        return content

    def _quantize_activations(self, x: str) -> tuple[str, str]:
        if x not in self._quantized_activations:
            activations = x
            if self._use_rotation:
                blocks = self.add_op("MatMul", self.add_op("Reshape", x, [-1, _ROTATION_BLOCK_SIZE]), self._rotation)
                activations = self.add_op("Reshape", blocks, self.add_op("Shape", x))
            max_magnitudes = self.add_op("ReduceMax", self.add_op("Abs", activations), [-1])
            token_scales = self.add_op("Max", max_magnitudes, np.float32(1e-12))
            normalized = self.add_op("Div", activations, token_scales)
            quantized = self.add_op("QuantizeLinear", normalized, np.float32(1 / 127), np.uint8(128))
            self._quantized_activations[x] = quantized, token_scales
        return self._quantized_activations[x]

    def _add_constant(self, value: Any) -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name
