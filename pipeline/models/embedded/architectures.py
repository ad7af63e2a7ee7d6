"""ONNX graphs for the two architectures. Each takes token embeddings, which are looked up outside the graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.models.embedded.graph_builder import GraphBuilder
from pipeline.models.embedded.registry import MAX_TOKENS

TensorLoader = Callable[[str], np.ndarray]
ModelConfig = dict[str, Any]


def _load_weight_and_bias(load_tensor: TensorLoader, name: str) -> tuple[np.ndarray, np.ndarray]:
    return load_tensor(f"{name}.weight"), load_tensor(f"{name}.bias")


def _add_post_attention_sublayers(
    graph: GraphBuilder, load_tensor: TensorLoader, layer_name: str, hidden: str, attention_output: str, epsilon: float
) -> str:
    def add_residual_layer_norm(sublayer_name: str, residual: str, sublayer_input: str) -> str:
        weight, bias = _load_weight_and_bias(load_tensor, f"{layer_name}.{sublayer_name}.dense")
        product = graph.add_linear(sublayer_input, weight)
        norm_parameters = _load_weight_and_bias(load_tensor, f"{layer_name}.{sublayer_name}.LayerNorm")
        return graph.add_fused_op("SkipLayerNormalization", product, residual, *norm_parameters, bias, epsilon=epsilon)

    hidden = add_residual_layer_norm("attention.output", hidden, attention_output)
    weight, bias = _load_weight_and_bias(load_tensor, f"{layer_name}.intermediate.dense")
    intermediate = graph.add_fused_op("BiasGelu", graph.add_linear(hidden, weight), bias)
    return add_residual_layer_norm("output", hidden, intermediate)


def build_roberta_graph(load_tensor: TensorLoader, config: ModelConfig, output_all_tokens: bool) -> bytes:
    """The graph outputs the final hidden state of the first token, or of every token if `output_all_tokens`."""
    graph = GraphBuilder(use_rotation=False)
    hidden, lengths = graph.add_input("vectors", np.float32, 3), graph.add_input("lengths", np.int32, 1)
    head_count, epsilon = config["num_attention_heads"], config["layer_norm_eps"]
    position_table = load_tensor("embeddings.position_embeddings.weight")[config["pad_token_id"] + 1 :]
    position_table = position_table + load_tensor("embeddings.token_type_embeddings.weight")[0]
    length = graph.add_op("Shape", hidden, start=1, end=2)
    hidden = graph.add_op("Add", hidden, graph.add_op("Slice", position_table, [0], length))
    norm_parameters = _load_weight_and_bias(load_tensor, "embeddings.LayerNorm")
    hidden = graph.add_op("LayerNormalization", hidden, *norm_parameters, epsilon=epsilon)
    for layer_index in range(config["num_hidden_layers"]):
        layer_name = f"encoder.layer.{layer_index}"
        qkv_parameters = [
            _load_weight_and_bias(load_tensor, f"{layer_name}.attention.self.{name}")
            for name in ("query", "key", "value")
        ]
        projections = [graph.add_linear(hidden, weight) for weight, _ in qkv_parameters]
        biases = np.concatenate([bias for _, bias in qkv_parameters])
        attention_output = graph.add_fused_op("MultiHeadAttention", *projections, biases, lengths, num_heads=head_count)
        hidden = _add_post_attention_sublayers(graph, load_tensor, layer_name, hidden, attention_output, epsilon)
    return graph.serialize_model(hidden if output_all_tokens else graph.add_op("Gather", hidden, 0, axis=1))


def _compute_position_buckets(config: ModelConfig) -> np.ndarray:
    """The row index in DeBERTa's position table for each relative distance from -MAX_TOKENS to MAX_TOKENS."""
    distances = np.arange(-MAX_TOKENS, MAX_TOKENS + 1)
    max_exact = config["position_buckets"] // 2
    log_range = np.log((config["max_position_embeddings"] - 1) / max_exact)
    log_distances = np.log(np.maximum(abs(distances), max_exact) / max_exact) / log_range
    log_buckets = np.sign(distances) * (np.ceil(log_distances * (max_exact - 1)) + max_exact)
    buckets = np.where(abs(distances) <= max_exact, distances, log_buckets)
    row_indices: np.ndarray = buckets.astype(int) + config["position_buckets"]
    return row_indices


def build_deberta_graph(load_tensor: TensorLoader, config: ModelConfig) -> bytes:
    """The graph outputs the final hidden state of every token.

    Its `padding` input is an additive attention mask: 0 for a token and a large negative value for padding.
    """
    graph = GraphBuilder()
    hidden, padding_mask = graph.add_input("vectors", np.float32, 3), graph.add_input("padding", np.float32, 4)
    head_count, epsilon = config["num_attention_heads"], config["layer_norm_eps"]
    scale = np.float32((3 * config["hidden_size"] / head_count) ** -0.5)

    position_table = load_tensor("deberta.encoder.rel_embeddings.weight")[_compute_position_buckets(config)]
    norm_weight, norm_bias = _load_weight_and_bias(load_tensor, "deberta.encoder.LayerNorm")
    mean, variance = position_table.mean(1, keepdims=True), position_table.var(1, keepdims=True)
    position_table = (position_table - mean) / np.sqrt(variance + epsilon) * norm_weight + norm_bias

    length = graph.add_op("Shape", hidden, start=1, end=2)
    distance_bounds = graph.add_op("Sub", [MAX_TOKENS + 1], length), graph.add_op("Add", [MAX_TOKENS + 1], length)
    skewed_shape = graph.add_op("Concat", [0, 0], length, [-1], axis=0)
    skew_start = graph.add_op("Sub", length, [1])
    skew_stop = graph.add_op("Sub", graph.add_op("Mul", graph.add_op("Mul", length, length), [2]), [1])

    def add_position_scores(content: str, positions: np.ndarray) -> str:
        """Score each token against the 2 * length relative distances, then shift row i left by length - 1 - i."""
        head_positions = positions.reshape(len(positions), head_count, -1).transpose(1, 2, 0)
        scores = graph.add_op("MatMul", content, graph.add_op("Slice", head_positions, *distance_bounds, [2]))
        flat_scores = graph.add_op("Slice", graph.add_op("Reshape", scores, [0, 0, -1]), skew_start, skew_stop, [2])
        return graph.add_op("Slice", graph.add_op("Reshape", flat_scores, skewed_shape), [0], length, [3])

    norm_parameters = _load_weight_and_bias(load_tensor, "deberta.embeddings.LayerNorm")
    hidden = graph.add_op("LayerNormalization", hidden, *norm_parameters, epsilon=epsilon)
    for layer_index in range(config["num_hidden_layers"]):
        layer_name = f"deberta.encoder.layer.{layer_index}"
        query, key, value = (
            _load_weight_and_bias(load_tensor, f"{layer_name}.attention.self.{name}_proj")
            for name in ("query", "key", "value")
        )
        query = query[0] * scale, query[1] * scale
        queries, keys, values = (
            graph.split_heads(graph.add_linear(hidden, *parameters), head_count) for parameters in (query, key, value)
        )
        content_to_position = add_position_scores(queries, (position_table @ key[0].T + key[1])[::-1])
        key_position_scores = add_position_scores(keys, position_table @ query[0].T + query[1])
        position_to_content = graph.add_op("Transpose", key_position_scores, perm=[0, 1, 3, 2])
        content_to_content = graph.add_fused_op("FusedMatMul", queries, keys, transB=1)
        scores = graph.add_op("Sum", content_to_content, content_to_position, position_to_content, padding_mask)
        attention_output = graph.add_attention(scores, values)
        hidden = _add_post_attention_sublayers(graph, load_tensor, layer_name, hidden, attention_output, epsilon)
    return graph.serialize_model(hidden)
