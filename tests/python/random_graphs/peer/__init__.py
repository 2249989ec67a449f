"""The mode that compares with onnxruntime."""
