"""Write the field cases: `python -m tests.python.cases.field OUT`.

Each is a small model of a kind that broke some ONNX consumer in the field, with the right answer.
The rules behind the disputed ones are in docs/semantics.md.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from tests.python.cases.kit import MAX, MIN, Cases, count, floats, info, ints, ones, op


def pad(case: Cases) -> None:
    case(
        "pad_opset1_paddings",
        1,
        op("Pad", "x", paddings=[0, 0, 2, 0]),
        count(3, 2),
        np.pad(count(3, 2), [(0, 2), (0, 0)]),
    )
    case("pad_opset2_crop", 2, op("Pad", "x", pads=[-1, 2], value=7.0), count(5), floats([2, 3, 4, 5, 7, 7]))
    case("pad_attribute_form_in_opset11", 11, op("Pad", "x", pads=[1, 0]), count(2), floats([0, 1, 2]))
    case("pad_empty_third_input", 12, op("Pad", "x,p,"), {"x": count(2), "p": ints([1, 2])}, floats([0, 1, 2, 0, 0]))
    case(
        "pad_reflect_past_axis",
        19,
        op("Pad", "x,p", mode="reflect"),
        count(3),
        floats([1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]),
        p=ints([4, 4]),
    )
    case(
        "pad_reflect_one_element", 13, op("Pad", "x,p", mode="reflect"), floats([7]), floats([7, 7, 7]), p=ints([1, 1])
    )
    case(
        "pad_reflect_every_axis",
        17,
        op("Pad", "x,p", mode="reflect"),
        count(2, 3, 4, 5),
        np.pad(count(2, 3, 4, 5), [(1, 3), (0, 1), (2, 5), (1, 0)], "reflect"),
        p=ints([1, 0, 2, 1, 3, 1, 5, 0]),
    )
    case(
        "pad_reflect_empty_batch",
        18,
        op("Pad", "x,p", mode="reflect"),
        np.zeros((0, 3, 3), np.int64),
        np.zeros((0, 5, 5), np.int64),
        p=ints([0, 1, 1, 0, 1, 1]),
    )
    case(
        "pad_wrap_past_axis",
        19,
        op("Pad", "x,p", mode="wrap"),
        count(3),
        floats([3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2]),
        p=ints([4, 5]),
    )
    case(
        "pad_wrap_written_at_opset18", 18, op("Pad", "x,p", mode="wrap"), count(3), floats([3, 1, 2, 3]), p=ints([1, 0])
    )
    case("pad_crop_longer_than_axis", 13, op("Pad", "x,p,v"), count(3), ones(5) * 9, p=ints([-5, 7]), v=floats(9))
    case(
        "pad_crops_before_wrapping",
        19,
        op("Pad", "x,p", mode="wrap"),
        count(5),
        floats([2, 3, 4, 5, 2, 3]),
        p=ints([-1, 2]),
    )
    case(
        "pad_axis_cropped_away", 18, op("Pad", "x,p,v"), count(1, 2), ones(3, 2) * 9, p=ints([3, 0, -1, 0]), v=floats(9)
    )
    case(
        "pad_negative_int32_axes",
        18,
        op("Pad", "x,p,,a"),
        count(2, 2),
        floats([0, 1, 2, 0, 0, 0, 3, 4, 0, 0], 2, 5),
        p=ints([1, 2]),
        a=ints([-1], np.int32),
    )
    case(
        "pad_edge_on_channels",
        11,
        op("Pad", "x,p", mode="edge"),
        count(1, 1, 1, 2),
        floats([1, 2, 2, 1, 2, 2], 1, 2, 1, 3),
        p=ints([0, 1, 0, 0, 0, 0, 0, 1]),
    )
    case(
        "pad_int64_exact",
        13,
        op("Pad", "x,p,v"),
        ints([2**53 + 1]),
        ints([MAX, 2**53 + 1]),
        p=ints([1, 0]),
        v=ints(MAX),
    )
    case(
        "pad_int16_value_of_rank1",
        13,
        op("Pad", "x,p,v"),
        ints([1, 2], np.int16),
        ints([9, 1, 2, 9], np.int16),
        p=ints([1, 1]),
        v=ints([9], np.int16),
    )
    case("pad_scalar", 13, op("Pad", "x,p"), floats(3), floats(3), p=ints([]))
    case("pad_edge_of_empty_axis", 13, op("Pad", "x,p", mode="edge"), floats([]), "empty", p=ints([1, 1]))
    case("pad_wrong_number_of_pads", 13, op("Pad", "x,p"), count(2, 2), "pads", p=ints([1, 1]))


def conv(case: Cases) -> None:
    case(
        "conv_same_with_dilation",
        11,
        op("Conv", "x,w", auto_pad="SAME_UPPER", dilations=[2]),
        count(1, 1, 7),
        floats([4, 6, 9, 12, 15, 10, 12], 1, 1, 7),
        w=ones(1, 1, 3),
    )
    case(
        "conv_same_upper_strided",
        8,
        op("Conv", "x,w", auto_pad="SAME_UPPER", strides=[2]),
        count(1, 1, 6),
        floats([6, 12, 11], 1, 1, 3),
        w=ones(1, 1, 3),
    )
    case(
        "conv_same_never_crops",
        17,
        op("Conv", "x,w", auto_pad="SAME_UPPER", strides=[4]),
        count(1, 1, 8),
        floats([1, 5], 1, 1, 2),
        w=ones(1, 1, 1),
    )
    case(
        "conv_uneven_pads",
        11,
        op("Conv", "x,w", strides=[2, 2], pads=[0, 0, 1, 1]),
        ones(1, 1, 4, 4),
        floats([9, 6, 6, 4], 1, 1, 2, 2),
        w=ones(1, 1, 3, 3),
    )
    case(
        "conv_weights_as_input",
        21,
        op("Conv", "x,w"),
        {"x": count(1, 1, 3), "w": floats([1, -1], 1, 1, 2)},
        floats([-1, -1], 1, 1, 2),
    )
    case("conv_empty_batch", 17, op("Conv", "x,w"), ones(0, 1, 4, 4), ones(0, 1, 2, 2), w=ones(1, 1, 3, 3))
    case(
        "conv_channel_multiplier",
        11,
        op("Conv", "x,w", group=2),
        count(1, 2, 3),
        floats([3, 5, 3, 5, 9, 11, 9, 11], 1, 4, 2),
        w=ones(4, 1, 2),
    )
    case(
        "conv_float64", 11, op("Conv", "x,w"), np.array([[[1, 1e-12]]]), np.array([[[1 + 1e-12]]]), w=np.ones((1, 1, 2))
    )
    (case.root / "conv_float64" / "tolerance").write_text("0")
    case("conv_channel_mismatch", 17, op("Conv", "x,w"), ones(1, 3, 4, 4), "channel", w=ones(2, 4, 3, 3))
    spike = ones(1, 32, 16, 16)
    spike[0, 0, 5, 5] = np.inf
    spread = np.full((1, 32, 14, 14), 288, np.float32)
    spread[:, :, 3:6, 3:6] = np.inf
    case("conv_infinity_stays_in_its_window", 17, op("Conv", "x,w"), spike, spread, w=ones(32, 32, 3, 3))


def conv_transpose(case: Cases) -> None:
    """1, 2, 3 against the kernel 1, 10, 100 at stride 2 is `full` before any cropping."""
    full, taps = floats([1, 10, 102, 20, 203, 30, 300, 0], 1, 1, 8), floats([1, 10, 100], 1, 1, 3)
    crops: list[tuple[str, dict[str, object], slice]] = [
        ("same_upper", {"auto_pad": "SAME_UPPER"}, slice(0, 6)),
        ("same_with_output_padding", {"auto_pad": "SAME_UPPER", "output_padding": [1]}, slice(1, 7)),
        ("output_shape_crops", {"output_shape": [6]}, slice(1, 7)),
        ("output_shape_grows", {"output_shape": [8]}, slice(0, 8)),
        ("output_shape_with_batch_and_channel", {"output_shape": [1, 1, 7]}, slice(0, 7)),
        ("output_padding_holds_values", {"pads": [1, 1], "output_padding": [1]}, slice(1, 7)),
    ]
    for name, attributes, kept in crops:
        case(
            f"deconv_{name}",
            17,
            op("ConvTranspose", "x,w", strides=[2], **attributes),
            count(1, 1, 3),
            full[..., kept],
            w=taps,
        )
    case(
        "deconv_groups_with_bias",
        17,
        op("ConvTranspose", "x,w,b", group=2),
        count(1, 4, 1),
        floats([17, 30, 73, 90], 1, 4, 1),
        w=count(4, 2, 1),
        b=floats([10, 20, 30, 40]),
    )
    case(
        "deconv_3d_uneven_pads",
        17,
        op("ConvTranspose", "x,w", strides=[2] * 3, pads=[0, 0, 0, 1, 1, 1]),
        ones(1, 1, 2, 2, 2),
        np.einsum("a,b,c->abc", *[floats([1, 1, 2, 1])] * 3)[None, None],
        w=ones(1, 1, 3, 3, 3),
    )


def slices(case: Cases) -> None:
    """With constant and with run-time indices."""
    for name, x, start, end, step, y in [
        ("backward_to_min", count(4), -1, MIN, -1, [4, 3, 2, 1]),
        ("backward_to_min_plus_one", count(4), -1, MIN + 1, -1, [4, 3, 2, 1]),
        ("backward_to_max_is_empty", count(4), -1, MAX, -1, []),
        ("backward_stride", count(10), 9, 0, -3, [10, 7, 4]),
        ("backward_start_clamps", count(4), -10, MIN, -1, [1]),
        ("huge_step", count(4), 0, MAX, MAX, [1]),
    ]:
        indices = {"s": ints([start]), "e": ints([end]), "t": ints([step])}
        case(f"slice_{name}", 13, op("Slice", "x,s,e,,t"), x, floats(y), **indices)
        case(f"slice_{name}_at_run_time", 13, op("Slice", "x,s,e,,t"), {"x": x, **indices}, floats(y))
    case(
        "slice_mixed_index_types",
        13,
        op("Slice", "x,s,e"),
        count(5),
        floats([2, 3]),
        s=ints([1], np.int32),
        e=ints([3]),
    )
    case(
        "slice_opset1_negative_end",
        9,
        [op("Slice", "x", "t", starts=[0], ends=[-1]), op("Neg", "t")],
        count(4),
        -count(3),
    )
    case(
        "slice_zero_step",
        13,
        op("Slice", "x,s,e,a,t"),
        count(4),
        "step",
        s=ints([0]),
        e=ints([4]),
        a=ints([0]),
        t=ints([0]),
    )


def int64(case: Cases) -> None:
    wide = ints([2**31, 2**32 - 1, 3 * 10**9, -3 * 10**9])
    case("int64_clip", 13, op("Clip", "x,lo,hi"), wide, np.maximum(wide, 0), lo=ints(0), hi=ints(MAX))
    case("int64_sign", 13, op("Sign", "x"), wide, ints([1, 1, 1, -1]))
    case(
        "int64_div_truncates",
        14,
        op("Div", "x,d"),
        ints([2**62, -8, 7]),
        ints([419244183493398900, -2, -3]),
        d=ints([11, 3, -2]),
    )
    case("int64_pow", 15, op("Pow", "x,e"), ints([3, 7]), ints([3**39, 7**22]), e=ints([39, 22]))
    case("int64_fmod", 13, op("Mod", "x,d", fmod=1), ints([2**53 + 1, MAX]), ints([1, 7]), d=ints([2, 10]))
    case(
        "int64_range",
        11,
        op("Range", "x,e,t"),
        ints(2**53 + 1),
        ints([2**53 + 1, 2**53 + 2, 2**53 + 3]),
        e=ints(2**53 + 4),
        t=ints(1),
    )
    case("int64_reduce_sum", 13, op("ReduceSum", "x", keepdims=0), ints([2**53, 1, 0, 0]), ints(2**53 + 1))


def fusion(case: Cases) -> None:
    """Rewrites that must not change the result."""
    ring = ints([0, 0, 1, 1, 0, 0, 1, 1])
    case(
        "fusion_zero_pad_then_maxpool",
        13,
        [op("Pad", "x,p", "t"), op("MaxPool", "t", kernel_shape=[3, 3], strides=[3, 3])],
        -count(1, 1, 4, 4),
        ones(1, 1, 2, 2) * 0,
        p=ring,
    )
    case(
        "fusion_pad_then_average_pool",
        13,
        [op("Pad", "x,p", "t"), op("AveragePool", "t", kernel_shape=[2, 2])],
        ones(1, 1, 2, 2),
        floats([1, 0.5, 0.5, 0.25], 1, 1, 2, 2),
        p=ints([0, 0, 0, 0, 0, 0, 1, 1]),
    )
    case(
        "fusion_pad_then_valid_conv",
        13,
        [op("Pad", "x,p", "t"), op("Conv", "t,w", auto_pad="VALID", strides=[2, 2])],
        ones(1, 1, 4, 4),
        floats([4, 6, 6, 9], 1, 1, 2, 2),
        p=ring,
        w=ones(1, 1, 3, 3),
    )
    case(
        "fusion_reflect_then_zero_padded_conv",
        13,
        [op("Pad", "x,p", "t", mode="reflect"), op("Conv", "t,w", pads=[1, 1])],
        count(1, 1, 3),
        floats([3, 5, 6, 7, 5], 1, 1, 5),
        p=ints([0, 0, 1, 0, 0, 1]),
        w=ones(1, 1, 3),
    )


def pooling_and_resize(case: Cases) -> None:
    case(
        "maxpool_same_with_dilation",
        12,
        op("MaxPool", "x", auto_pad="SAME_UPPER", dilations=[2], kernel_shape=[3]),
        count(1, 1, 7),
        floats([3, 4, 5, 6, 7, 6, 7], 1, 1, 7),
    )
    case(
        "average_pool_ceil_divisor",
        18,
        op("AveragePool", "x", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1),
        count(1, 1, 4, 4),
        floats([14 / 9, 30 / 9, 2, 57 / 9, 11, 6, 4.5, 7.5, 4], 1, 1, 3, 3),
    )
    case(
        "resize_nearest_tie",
        19,
        op("Resize", "x,,,s", mode="nearest", nearest_mode="round_prefer_ceil"),
        count(1, 1, 1, 20) - 1,
        floats([1, 5, 8, 11, 15, 18], 1, 1, 1, 6),
        s=ints([1, 1, 1, 6]),
    )
    for name, scale, y in [
        ("lands_on_a_sample", 0.6, [0, 1, 3, 5, 6, 8]),
        ("rounds_the_length_up", 0.7, [0, 1, 2, 4, 5, 7, 8]),
    ]:
        case(
            f"resize_float32_scale_{name}",
            13,
            op("Resize", "x,,s", nearest_mode="floor", coordinate_transformation_mode="asymmetric"),
            count(1, 1, 10) - 1,
            floats(y, 1, 1, -1),
            s=floats([1, 1, scale]),
        )


def declare_batch_minus_one(model: onnx.ModelProto, folder: Path) -> None:
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


def store_stale_shape(model: onnx.ModelProto, folder: Path) -> None:
    model.graph.value_info.append(info("t", ones(1, 3)))


def claim_future_ir(model: onnx.ModelProto, folder: Path) -> None:
    model.ir_version = 99


def link_weights_like_a_hub_cache(model: onnx.ModelProto, folder: Path) -> None:
    (folder.parent / "blobs").mkdir(exist_ok=True)
    for name, blob in [("model.onnx", "a1"), ("weights.data", "b2")]:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(f"../blobs/{blob}")
    weights = model.graph.initializer[0]
    (folder / "weights.data").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "weights.data")
    weights.ClearField("raw_data")


def import_prim(model: onnx.ModelProto, folder: Path) -> None:
    model.opset_import.append(helper.make_opsetid("prim", 1))


def add_nested_functions(model: onnx.ModelProto, folder: Path) -> None:
    def forwarding(node: onnx.NodeProto, name: str, source: str) -> onnx.NodeProto:
        node.attribute.append(onnx.AttributeProto(name=name, ref_attr_name=source, type=onnx.AttributeProto.INT))
        return node

    model.opset_import.append(helper.make_opsetid("local", 1))
    inner = [forwarding(op("Constant", "", "c"), "value_int", "amount"), op("Add", "a,c", "b")]
    outer = [forwarding(op("Inner", "a", "b", domain="local"), "amount", "by")]
    model.functions.extend(
        helper.make_function("local", name, ["a"], ["b"], body, model.opset_import, [attribute])
        for name, body, attribute in [("Inner", inner, "amount"), ("Outer", outer, "by")]
    )


def graphs(case: Cases) -> None:
    """As exporters really write them."""
    relu_neg = [op("Relu", "x", "t"), op("Neg", "t")]
    case("graph_unsorted_nodes", 17, relu_neg[::-1], floats([-1, 2]), floats([0, -2]))
    case("graph_batch_declared_minus_one", 17, relu_neg, count(2, 3), -count(2, 3), declare_batch_minus_one)
    case("graph_stale_value_info", 17, relu_neg, count(2, 3), -count(2, 3), store_stale_shape)
    case("graph_future_ir_version", 17, relu_neg, count(2), -count(2), claim_future_ir)
    case("graph_output_is_input", 18, op("Neg", "x"), floats(2.5), {"y": floats(-2.5), "x": floats(2.5)})
    case(
        "graph_input_overrides_initializer",
        17,
        op("Add", "x,w"),
        {"x": floats([1]), "w": floats([5])},
        floats([6]),
        w=floats([1]),
    )
    case(
        "graph_external_data_behind_link",
        17,
        op("Add", "x,w"),
        count(4),
        count(4) * 2,
        link_weights_like_a_hub_cache,
        w=count(4),
    )
    case(
        "graph_nested_functions",
        17,
        op("Outer", "x", domain="local", by=1),
        ints([0, 0]),
        ints([1, 1]),
        add_nested_functions,
    )
    case(
        "graph_branch_returns_outer_value",
        17,
        op(
            "If",
            "c",
            then_branch=helper.make_graph([op("Neg", "x", "n")], "then", [], [info("n", count(2))]),
            else_branch=helper.make_graph([], "else", [], [info("x", count(2))]),
        ),
        {"x": count(2), "c": np.array(False)},
        count(2),
    )
    case("graph_cycle", 17, [op("Add", "x,y", "t"), op("Neg", "t")], count(2), "cycl")
    case(
        "graph_python_function_left_by_export",
        17,
        op("PythonOp", "x", domain="prim", module="__main__"),
        count(2),
        "dynamo",
        import_prim,
    )
    case("graph_unknown_operator", 17, op("ReflectionPadNd", "x"), count(2), "ReflectionPadNd")


def cuda_flags(case: Path) -> list[str]:
    """The operators that ortlite is built around must stay on the device."""
    stays = case.name.split("_")[0] in ("pad", "conv", "deconv", "slice", "fusion") and "float64" not in case.name
    return ["--device", "cuda", *(["--no-fallback"] if stays else [])]


def write(root: Path) -> None:
    for family in (pad, conv, conv_transpose, slices, int64, fusion, pooling_and_resize, graphs):
        family(Cases(root))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
