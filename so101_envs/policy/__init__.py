"""The policy file: one ONNX model, with all that is needed to run it."""
