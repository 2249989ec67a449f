"""Matrix products, convolutions, recurrent layers and attention."""

from collections.abc import Iterator

import numpy as np

from bench.operators.cases import IMAGE, PHOTO, Case, Fed, Weights, case


def cases() -> Iterator[Case]:
    for dtype in ("float32", "float16", "float64", "int32", "int64"):
        yield case("MatMul", "256x512x512", Fed((256, 512), dtype), Weights((512, 512), dtype))
    yield case("MatMul", "row by weights", Fed((1, 2048)), Weights((2048, 2048)))
    yield case("MatMul", "row by an input", Fed((1, 2048)), Fed((2048, 2048)))
    yield case("MatMul", "input by a vector", Fed((20000, 384)), Fed((384,)))
    yield case("MatMul", "weights by a vector", Weights((20000, 384)), Fed((384, 1)))
    yield case("MatMul", "of one long dot", Fed((1, 1_000_000)), Fed((1_000_000, 1)))
    yield case("MatMul", "of many 4x4", Fed((20000, 4, 4)), Fed((20000, 4, 4)))
    yield case("MatMul", "of many 3x3 by 3x1", Fed((50000, 3, 3)), Fed((50000, 3, 1)))
    yield case("MatMul", "of points by 3x3", Fed((300_000, 3)), Weights((3, 3)))
    yield case("MatMul", "of heads", Fed((12, 256, 64)), Fed((12, 64, 256)))
    yield case("MatMul", "of one query by a cache", Fed((32, 1, 1024)), Fed((32, 1024, 128)))
    yield case("Gemm", "row by an input, transposed", Fed((1, 384)), Fed((20000, 384)), transB=1)
    yield case("Gemm", "of a Gram matrix", Fed((10000, 64)), Fed((10000, 64)), transA=1)
    yield case("Einsum", "bhqd,bhkd", Fed((1, 12, 256, 64)), Fed((1, 12, 256, 64)), equation="bhqd,bhkd->bhqk")
    yield case("Einsum", "bd,bd", Fed((20000, 128)), Fed((20000, 128)), equation="bd,bd->b")
    yield case("Einsum", "i,j", Fed((1000,)), Fed((1000,)), equation="i,j->ij")
    yield case("MatMulInteger", "", Fed((256, 512), "uint8"), Weights((512, 512), "int8", -60, 60))
    yield case("MatMulInteger", "of two inputs", Fed((256, 512), "uint8"), Fed((512, 512), "uint8"))
    form = np.float32(0.02), np.uint8(50)
    yield case(
        "QLinearMatMul", "of two inputs", Fed((12, 128, 64), "uint8"), *form, Fed((12, 64, 128), "uint8"), *form, *form
    )
    yield case("ConvInteger", "", Fed((1, 64, 56, 56), "uint8"), Weights((64, 64, 3, 3), "uint8"))
    yield case("Det", "", Fed((20000, 3, 3)))
    for dtype in ("float32", "float16"):
        yield case("Conv", "3x3", Fed((1, 64, 56, 56), dtype), Weights((64, 64, 3, 3), dtype), pads=[1] * 4)
    yield case("Conv", "1x1", Fed(IMAGE), Weights((64, 64, 1, 1)))
    yield case("Conv", "depthwise", Fed(IMAGE), Weights((64, 1, 3, 3)), group=64, pads=[1] * 4)
    yield case("Conv", "Sobel of one channel", Fed((1, 1, 720, 1280)), Weights((2, 1, 3, 3)), pads=[1] * 4)
    yield case("Conv", "blur of 3 channels", Fed(PHOTO), Weights((3, 1, 5, 5)), group=3, pads=[2] * 4)
    yield case("Conv", "1x1 of 3 channels", Fed(PHOTO), Weights((3, 3, 1, 1)))
    yield case("Conv", "FIR of 127 taps", Fed((1, 1, 160_000)), Weights((1, 1, 127)))
    yield case("Conv", "as an STFT", Fed((1, 1, 160_000)), Weights((402, 1, 400)), strides=[160])
    yield case("Conv", "of patches", Fed((1, 3, 224, 224)), Weights((768, 3, 16, 16)), strides=[16, 16])
    yield case("Conv", "correlation of two inputs", Fed((1, 256, 31, 31)), Fed((256, 1, 7, 7)), group=256)
    yield case("ConvTranspose", "4x4", Fed((1, 64, 56, 56)), Weights((64, 32, 4, 4)), strides=[2, 2], pads=[1] * 4)
    yield case("ConvTranspose", "as an inverse STFT", Fed((1, 1026, 200)), Weights((1026, 1, 1024)), strides=[256])
    yield case(
        "ConvTranspose", "bilinear by 8", Fed((1, 21, 64, 64)), Weights((21, 1, 16, 16)), strides=[8, 8], group=21
    )
    for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for batch in (1, 16):
            weights = [Weights((1, gates * 128, 128), low=-0.05, high=0.05)] * 2
            yield case(op, f"batch {batch}", Fed((200, batch, 128)), *weights, hidden_size=128)
    heads = Fed((1, 12, 512, 64))
    yield case("Attention", "causal", heads, heads, heads, is_causal=1, opset=23)
    yield case("Attention", "of one token, grouped", Fed((1, 32, 1, 128)), *[Fed((1, 8, 2048, 128))] * 2, opset=23)
    yield case("RotaryEmbedding", "", heads, *[Weights((1, 512, 32))] * 2, opset=23)
