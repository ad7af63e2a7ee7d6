"""The small default models. Their published weights are converted to int8 ONNX graphs, without torch."""
