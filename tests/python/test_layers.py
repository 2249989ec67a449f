"""The rules of the layer check."""

import unittest

from scripts.check_layers import violation


class LayersTest(unittest.TestCase):
    def test_allows(self) -> None:
        for source, header in [
            ("include/ortlite/model.h", "vector"),
            ("include/ortlite/ortlite_c.h", "stdint.h"),
            ("include/ortlite/model.h", "ortlite/value.h"),
            ("core/error.h", "fmt/core.h"),
            ("ops/nn/conv.cc", "ops/tensor/pad.h"),
            ("backends/cpu/conv.cc", "backends/cpu/gemm/gemm.h"),
            ("backends/cpu/conv.cc", "backends/reference/backend.h"),
            ("bindings/onnxruntime/session.h", "runtime/concurrent_sessions.h"),
            ("tests/ops/pad_test.cc", "runtime/onnx/importer.h"),
        ]:
            self.assertIsNone(violation(source, header), (source, header))

    def test_refuses(self) -> None:
        for source, header in [
            ("include/ortlite/model.h", "fmt/core.h"),
            ("include/ortlite/ortlite_c.h", "unistd.h"),
            ("include/ortlite/model.h", "core/graph/graph.h"),
            ("core/graph/graph.cc", "ops/registry.h"),
            ("core/graph/graph.cc", "../ops/registry.h"),
            ("backends/cuda/conv.cu", "backends/cpu/gemm/gemm.h"),
            ("backends/reference/backend.cc", "backends/cpu/gemm/gemm.h"),
            ("runtime/model.cc", "tools/npy.h"),
            ("bindings/onnxruntime/session.h", "runtime/executor.h"),
            ("examples/upscale.cc", "core/tensor/shape.h"),
        ]:
            self.assertIsNotNone(violation(source, header), (source, header))
