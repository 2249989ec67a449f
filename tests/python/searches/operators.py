"""Single nodes of the operators that serve the searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.python import oracle
from tests.python.check import Array
from tests.python.searches.models import model_of

RANDOM = np.random.default_rng(1)
BATCH, BEAMS, HEADS, SIZE, FILLED, CAPACITY = 2, 3, 2, 32, 4, 7
ROWS, HIDDEN = BATCH * BEAMS, HEADS * SIZE


@dataclass
class Single:
    op_type: str
    arrays: list[Array | None]
    attributes: dict[str, Any]
    outputs: tuple[int, ...] = (TensorProto.FLOAT,)  # Their types, or 0 for one without a name.

    def feeds(self) -> dict[str, Array]:
        return {f"x{index}": array for index, array in enumerate(self.arrays) if array is not None}

    def model(self) -> onnx.ModelProto:
        inputs = ["" if array is None else f"x{index}" for index, array in enumerate(self.arrays)]
        outputs = [f"y{index}" if dtype else "" for index, dtype in enumerate(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op_type, inputs, outputs, domain="com.microsoft", **self.attributes)],
            "single",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in self.feeds().items()
            ],
            [
                helper.make_tensor_value_info(n, dtype, None)
                for n, dtype in zip(outputs, self.outputs, strict=True)
                if n
            ],
        )
        return model_of(graph, [])

    def by_onnxruntime(self) -> dict[str, Array]:
        return oracle.run(self.model().SerializeToString(), self.feeds(), threads=1)


def floats(*shape: int) -> Array:
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(values: Any) -> Array:
    return np.array(values, np.int32)


MASK = ints(np.arange(FILLED + 1) >= np.arange(ROWS)[:, None] % 3)
INDIRECTION = ints(RANDOM.integers(0, BEAMS, (BATCH, BEAMS, CAPACITY)))
IN_BUFFERS = {"num_heads": HEADS, "past_present_share_buffer": 1}
BUFFER_INPUTS = [ints([FILLED]), ints([BEAMS]), INDIRECTION]
THREE_FLOATS = (TensorProto.FLOAT,) * 3


def masked_attentions() -> dict[str, Single]:
    name = "DecoderMaskedMultiHeadAttention"
    tokens: list[Array | None] = [floats(ROWS, 1, HIDDEN) for _ in range(3)]
    pasts = [floats(ROWS, HEADS, CAPACITY, SIZE) for _ in range(2)]
    cross = [tokens[0], *(floats(ROWS, HEADS, FILLED + 1, SIZE) for _ in range(2))]
    bias = floats(1, HEADS, 1, FILLED + 1)
    return {
        "masked_self": Single(name, [*tokens, MASK, bias, *pasts, ints([FILLED])], IN_BUFFERS, THREE_FLOATS),
        "masked_beams": Single(
            name,
            [*tokens, MASK, None, *pasts, *BUFFER_INPUTS, floats(3 * HIDDEN)],
            IN_BUFFERS | {"scale": 0.3},
            THREE_FLOATS,
        ),
        "masked_cross": Single(name, [*cross, MASK], {"num_heads": HEADS, "mask_filter_value": -2.0}),
        "masked_cross_scores": Single(name, cross, {"num_heads": HEADS, "output_qk": 1}, (1, 0, 0, 1)),
    }


def bifurcation(
    source: list[int], tokens: list[int], start: int, predicted: list[int] | None = None, **sizes: int
) -> Single:
    arrays = [None if values is None else np.array(values, np.int64) for values in (source, tokens, start, predicted)]
    return Single("BifurcationDetector", arrays, sizes, (TensorProto.INT64,) * 2)


def singles() -> dict[str, Single]:
    """Those that onnxruntime runs on a CPU."""
    found = masked_attentions()
    for size in 1, 2, 3, 12, 14:
        found[f"ngrams_of_{size}"] = Single(
            "NGramRepeatBlock", [RANDOM.integers(0, 3, (5, 12)), floats(5, 4)], {"ngram_size": size}
        )
    costs = {"wide": floats(5, 17), "tall": floats(1, 9, 4), "row": floats(1, 6), "ties": floats(12, 13).round()}
    for name, matrix in costs.items():
        found[f"warping_{name}"] = Single("DynamicTimeWarping", [matrix], {}, (TensorProto.INT32,))
    for dim, size, step in (-1, 3, 1), (0, 2, 3), (1, 5, 9), (1, 1, 2):
        found[f"unfold_{size}"] = Single("UnfoldTensor", [floats(6, 5, 7)], {"dim": dim, "size": size, "step": step})
    source = [1, 5, 3, 4, 5, 3, 8, 2]
    return found | {
        "bifurcation_without_predictions": bifurcation(source, [9, 1], 0),
        "bifurcation_departs": bifurcation(source, [1], 1, [5, 3, 9, 5, 3, 8, 2, 7]),
        "bifurcation_agrees": bifurcation(source, [3], 6, [8, 2, 4]),
        "bifurcation_needs_three": bifurcation(source, [4, 5], 7, [3, 6]),
        "bifurcation_ambiguous": bifurcation(source, [4, 5, 3], 0, max_ngram_size=2),
        "bifurcation_at_the_end": bifurcation(source, [3, 8, 2], 0, min_ngram_size=2),
        "bifurcation_too_short": bifurcation(source, [8], 0, min_ngram_size=2),
    }
