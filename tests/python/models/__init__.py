"""Published models from Hugging Face and seeded ones, compared with onnxruntime: `./dev models`."""
