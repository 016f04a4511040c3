"""Models: their layers, losses, decoding functions and ONNX export."""
