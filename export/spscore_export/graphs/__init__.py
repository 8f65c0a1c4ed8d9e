"""The routes from a checkpoint to ONNX graphs."""
