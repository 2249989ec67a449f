"""Element-wise operators, casts and quantization."""

from collections.abc import Iterator

import numpy as np
from onnx import helper

from bench.operators.cases import IMAGE, TOKENS, Case, Fed, Weights, case, floats, ints

UNARY = """Abs Neg Relu Sigmoid Tanh Exp Log Sqrt Reciprocal Erf Gelu Floor Round Sign Sin Cos Tan Asin Acos Atan
    Sinh Cosh Asinh Atanh Softplus Softsign Elu Selu Celu Mish HardSwish HardSigmoid LeakyRelu ThresholdedRelu
    Shrink IsNaN IsInf"""
CASTS = """uint8 float32, float32 uint8, float32 float16, float16 float32, float32 int64, int64 float32, float32 int32,
    int32 float32, int64 int32, int32 int64, bool float32, float32 bool, int64 bool, bool int64, float64 float32,
    float32 float64, int16 float32, uint16 float32"""


def cases() -> Iterator[Case]:
    for op in UNARY.split():
        yield case(op, "", Fed(TOKENS, low=0.01, high=0.99))
    for dtype in ("float16", "float64"):
        for op in ("Relu", "Sigmoid", "Tanh", "Exp", "Sqrt"):
            yield case(op, "", Fed(TOKENS, dtype, 0.01, 0.99))
    for dtype in ("float32", "float16", "float64", "int32", "int64", "uint8"):
        for op in ("Add", "Mul", "Div", "Max", "Less", "Equal"):
            yield case(op, "", Fed(TOKENS, dtype), Fed(TOKENS, dtype))
        yield case("Add", "by channel", Fed(IMAGE, dtype), Weights((64, 1, 1), dtype))
        yield case("Mul", "by a scalar", Fed(TOKENS, dtype), Weights((), dtype))
        yield case("Clip", "", Fed(TOKENS, dtype), np.array(1, dtype), np.array(6, dtype))
        yield case("Where", dtype, Fed(TOKENS, bool), Fed(TOKENS, dtype), Fed(TOKENS, dtype))
    yield case("Sub", "of 3 channels, last", Fed((1, 720, 1280, 3)), Weights((3,)))
    yield case("Sub", "of all pairs", Fed((1000, 1, 3)), Fed((1, 1000, 3)))
    for exponent in (2, 0.5, -1, 2.2):
        yield case("Pow", str(exponent), Fed(TOKENS, low=0.1, high=2), np.float32(exponent))
    yield case("PRelu", "", Fed(IMAGE), Weights((64, 1, 1)))
    yield case("Sum", "of 4", *[Fed(TOKENS)] * 4)
    yield case("Mod", "", Fed(TOKENS, "int64"), ints(7))
    yield case("Mod", "", Fed(TOKENS), floats(0.7), fmod=1)
    yield case("Abs", "", Fed(TOKENS, "int32"))
    yield case("Neg", "", Fed(TOKENS, "int64"))
    yield case("Not", "", Fed(TOKENS, bool))
    for op in ("And", "Or", "Xor"):
        yield case(op, "", Fed(TOKENS, bool), Fed(TOKENS, bool))
    yield case("And", "of masks, broadcast", Fed((8, 1, 1, 512), bool), Fed((1, 1, 512, 512), bool))
    yield case("BitwiseAnd", "", Fed(TOKENS, "int32"), Fed(TOKENS, "int32"))
    yield case("BitShift", "", Fed(TOKENS, "uint8"), np.uint8(2), direction="RIGHT")
    for source, target in map(str.split, CASTS.split(",")):
        yield case(
            "Cast", "to " + target, Fed(TOKENS, source, 0, 100), to=helper.np_dtype_to_tensor_dtype(np.dtype(target))
        )
    yield case("QuantizeLinear", "", Fed(IMAGE), np.float32(0.1), np.uint8(128))
    yield case("QuantizeLinear", "by channel", Fed(IMAGE), Weights((64,), low=0.1, high=1), np.zeros(64, np.int8))
    yield case("DequantizeLinear", "", Fed(IMAGE, "uint8"), np.float32(0.1), np.uint8(128))
    yield case("DequantizeLinear", "by channel", Fed(IMAGE, "int8"), Weights((64,), low=0.1, high=1))
    yield case("DynamicQuantizeLinear", "", Fed(TOKENS), outputs=3)
