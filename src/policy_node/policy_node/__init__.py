"""Runs an ONNX policy or a test motion on each joint state."""
