"""From features to an ONNX file: growing random forests, and their export."""
