"""Run a model's decoding functions on ONNX Runtime or torch, alone or as an ensemble."""
