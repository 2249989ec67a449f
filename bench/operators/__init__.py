"""`./dev bench operators`: single operators at realistic sizes, beside onnxruntime."""
