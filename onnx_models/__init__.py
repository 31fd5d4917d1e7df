"""The bundled models, installed as qp_tangle.onnx_models."""
