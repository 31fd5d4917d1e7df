"""From batches to an ONNX file: the networks, their losses, fitting, validation and export."""
