"""Published models from Hugging Face, compared with onnxruntime: `./dev models`."""
