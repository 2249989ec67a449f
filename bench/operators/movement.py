"""Operators that move, pick or generate elements."""

from collections.abc import Iterator

import numpy as np

from bench.operators.cases import IMAGE, MATRIX, PHOTO, TOKENS, Case, Fed, case, floats, ints


def cases() -> Iterator[Case]:
    for dtype in ("float32", "uint8", "int64"):
        yield case("Transpose", "to channels last", Fed(PHOTO, dtype), perm=[0, 2, 3, 1])
        yield case("Transpose", "to channels first", Fed((1, 720, 1280, 3), dtype), perm=[0, 3, 1, 2])
        yield case("Transpose", "of a matrix", Fed(MATRIX, dtype))
        yield case("Concat", "channels", Fed(IMAGE, dtype), Fed(IMAGE, dtype), axis=1)
        yield case("Concat", "last, narrow", *[Fed((200_000, 1), dtype)] * 4, axis=1)
        yield case("Pad", "reflect", Fed(PHOTO, dtype), ints(0, 0, 3, 3, 0, 0, 3, 3), mode="reflect")
        yield case("Gather", "of single elements", Fed((50_000,), dtype), Fed((500_000,), "int64", high=50_000))
    yield case("Transpose", "of heads", Fed((8, 128, 12, 64)), perm=[0, 2, 1, 3])
    yield case("Transpose", "of patches", Fed((1, 3, 32, 16, 32, 16)), perm=[0, 2, 4, 3, 5, 1])
    yield case("Split", "in 3", Fed(TOKENS), outputs=3, axis=2, num_outputs=3)
    yield case("Split", "of boxes", Fed((200_000, 4)), outputs=4, axis=1, num_outputs=4)
    yield case("Slice", "step 2", Fed(PHOTO), ints(0, 0), ints(9999, 9999), ints(2, 3), ints(2, 2))
    yield case("Slice", "BGR to RGB", Fed((720, 1280, 3), "uint8"), ints(-1), ints(-9), ints(2), ints(-1))
    yield case("Gather", "BGR to RGB", Fed((720, 1280, 3)), ints(2, 1, 0), axis=2)
    yield case("Gather", "of embeddings", Fed((30000, 384)), Fed((8, 128), "int64", high=30000))
    yield case("Gather", "of boxes", Fed((100_000, 4)), Fed((100_000,), "int64", high=100_000))
    yield case("Gather", "of columns", Fed(MATRIX), Fed((500,), "int64", high=1000), axis=1)
    for dtype in ("float32", "int64"):
        yield case("GatherElements", "", Fed(MATRIX, dtype), Fed(MATRIX, "int64", high=1000), axis=1)
    yield case("GatherND", "of points", Fed(MATRIX), Fed((200_000, 2), "int64", high=1000))
    yield case("GatherND", "of rows", Fed((10000, 128)), Fed((5000, 1), "int64", high=10000))
    rows = Fed((5000, 1), "int64", make=lambda rng: rng.permutation(10000)[:5000])
    yield case("ScatterND", "of rows", Fed((10000, 128)), rows, Fed((5000, 128)))
    yield case(
        "ScatterND",
        "of points, add",
        Fed(MATRIX),
        Fed((200_000, 2), "int64", high=1000),
        Fed((200_000,)),
        reduction="add",
    )
    yield case(
        "ScatterElements",
        "add",
        Fed((5000, 64)),
        Fed((20000, 64), "int64", high=5000),
        Fed((20000, 64)),
        reduction="add",
    )
    yield case("Expand", "", Fed((8, 1, 768)), ints(*TOKENS))
    yield case("Expand", "of a mask", Fed((8, 1, 1, 512), "int64"), ints(8, 1, 512, 512))
    yield case("Tile", "", Fed((128, 768)), ints(4, 2))
    yield case("Tile", "last, narrow", Fed((720, 1280, 1)), ints(1, 1, 3))
    yield case("DepthToSpace", "", Fed(IMAGE), blocksize=2, mode="CRD")
    yield case("DepthToSpace", "by 4", Fed((1, 48, 180, 320)), blocksize=4, mode="CRD")
    yield case("SpaceToDepth", "", Fed(PHOTO), blocksize=2)
    yield case("Trilu", "", Fed(MATRIX))
    yield case("Trilu", "", Fed(MATRIX, bool))
    yield case("OneHot", "", Fed((256, 256), "int64", high=21), np.int64(21), floats(0, 1))
    yield case("ConstantOfShape", "", Fed((2,), "int64", make=lambda _: MATRIX))
    yield case("Range", "", Fed((), "int64", make=lambda _: 0), np.int64(500_000), np.int64(1))
    yield case("EyeLike", "", Fed(MATRIX))
    yield case("NonZero", "", Fed(MATRIX, bool))
    yield case("NonZero", "sparse", Fed(MATRIX, make=lambda rng: rng.random(MATRIX) < 0.01))
    yield case("Compress", "", Fed((100_000, 4)), Fed((100_000,), bool), axis=0)
    yield case("Unique", "", Fed((200_000,), "int64", high=1000), outputs=4)
    yield case("ReverseSequence", "", Fed((128, 8, 768)), Fed((8,), "int64"))
    yield case("CenterCropPad", "", Fed(PHOTO), ints(1, 3, 512, 512))
    yield case("Col2Im", "", Fed((1, 144, 4096)), ints(64, 64), ints(3, 3), pads=[1] * 4)
    yield case("RandomNormalLike", "", Fed(IMAGE))
    yield case("RandomUniformLike", "", Fed(IMAGE))
    yield case("Multinomial", "", Fed((16, 50257)))
