"""Writes a whole model, from uint8 frames to probabilities, as one ONNX file."""
