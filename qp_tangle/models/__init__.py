"""Model cards, the bundled catalogue, and ONNX Runtime sessions."""
