"""Reading model files: tensors, external data, graphs and functions."""

from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tests.python.cases.kit import count, floats, info, ints, op
from tests.python.command import CommandTest, model_of, untyped

X = floats([1, -2, 3])
INPUTS = [info("x", X)]


def holding(tensor: TensorProto) -> onnx.ModelProto:
    tensor.name = "y"
    return model_of([], initializers=[tensor])


class TensorTest(CommandTest):
    def test_every_type_in_both_encodings(self) -> None:
        for name, code in TensorProto.DataType.items():
            if name in ("UNDEFINED", "STRING"):
                continue
            numbers = {"FLOAT8E8M0": [1, 4, 2], "INT2": [1, -2, 0], "BOOL": [1, 0, 1], "COMPLEX": [1j, 2, 3 - 1j]}
            plain = [1, 3, 2] if name.startswith("U") else [1, -3, 2]
            values = next((found for key, found in numbers.items() if name.startswith(key)), plain)
            array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(code))
            for tensor in numpy_helper.from_array(array), helper.make_tensor("y", code, [3], array):
                with self.subTest(name, raw=tensor.HasField("raw_data")):
                    self.assertEqual(self.output(holding(tensor)).tolist(), values)

    def test_strings_and_empty_tensors(self) -> None:
        self.assertEqual(self.output(holding(numpy_helper.from_array(np.array(["é", ""])))).tolist(), ["é", ""])
        self.assert_same(self.output(holding(numpy_helper.from_array(count(2, 0)))), count(2, 0))

    def test_large_tensors_wherever_they_stand(self) -> None:
        large = count(3000)
        constant = op("Constant", "", "c", value=numpy_helper.from_array(large))
        branch = helper.make_graph(
            [op("Add", "c,w", "s")], "b", [], untyped("s"), [numpy_helper.from_array(-3 * large, "w")]
        )
        model = model_of([constant, op("If", "x", then_branch=branch, else_branch=branch)], untyped("x"))
        self.assert_same(self.output(model, x=np.array(True)), -2 * large)

    def test_large_typed_fields(self) -> None:
        for code in TensorProto.FLOAT, TensorProto.COMPLEX64, TensorProto.INT32:
            array = count(50, 100).astype(helper.tensor_dtype_to_np_dtype(code))
            self.assert_same(self.output(holding(helper.make_tensor("y", code, array.shape, array))), array)

    def test_sparse(self) -> None:
        expected = floats([[0, 5, 0], [0, 0, 7]])
        for indices in ints([1, 5]), ints([[0, 1], [1, 2]]):
            values = numpy_helper.from_array(floats([5, 7]), "y")
            sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
            self.assert_same(self.output(model_of([op("Constant", "", sparse_value=sparse)])), expected)
            model = model_of([])
            model.graph.sparse_initializer.append(sparse)
            self.assert_same(self.output(model), expected)
            model.graph.sparse_initializer[0].dims[1] = 2
            self.assertIn("out of range for shape [2,2]", self.refusal(model))

    def test_damaged(self) -> None:
        for tensor, message in [
            (TensorProto(data_type=1, dims=[3], float_data=[1]), "3 entries of float_data, but 1"),
            (TensorProto(data_type=1, dims=[2**40], raw_data=bytes(5000)), "but 5000 are stored"),
            (TensorProto(data_type=1, dims=[2**40, 2**40]), "overflow"),
            (TensorProto(data_type=1, dims=[-1]), "negative"),
            (TensorProto(data_type=8, dims=[1], raw_data=bytes(32)), "strings"),
            (TensorProto(data_type=TensorProto.FLOAT6E2M3, dims=[1], int32_data=[64]), "no code of 6 bits"),
            (TensorProto(data_type=99), "99"),
            (TensorProto(), "no element type"),
        ]:
            with self.subTest(message):
                self.assertRegex(self.refusal(holding(tensor)), f'tensor "y": .*{message}')


class ExternalDataTest(CommandTest):
    def model(self, **entries: str) -> onnx.ModelProto:
        tensor = TensorProto(data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=value)
        return holding(tensor)

    def test_unaligned_offset_in_a_subfolder(self) -> None:
        self.write("weights/all", b"abc" + X.tobytes() + b"more")
        self.assert_same(self.output(self.model(location="weights/all", offset="3", length="12")), X)
        self.assert_same(self.output(self.model(location="./weights/../weights/all", offset="3")), X)

    def test_a_file_for_each_of_many_tensors(self) -> None:
        names = [f"w{index}" for index in range(40)]
        weights = [numpy_helper.from_array(count(5000) + index, name) for index, name in enumerate(names)]
        model = model_of([op("Sum", ",".join(names))], initializers=weights)
        onnx.save(model, self.folder / "many.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
        for flags in [], ["--mmap"]:
            self.ortlite("run", "many.onnx", "--output-dir=out", *flags)
            self.assert_same(self.saved("y"), 40 * count(5000) + 780)

    def test_more_than_2_gib(self) -> None:
        rows, offset = 2**19 + 8, 2**32 + 4  # The file is sparse, and mapping it takes no memory.
        with (self.folder / "data").open("wb") as file:
            file.seek(offset + (rows - 1) * 4096)
            file.write(count(1024).tobytes())
        model = self.model(location="data", offset=str(offset))
        model.graph.initializer[0].name = "table"
        model.graph.initializer[0].dims[:] = [rows, 1024]
        model.graph.node.append(op("Gather", "table,x"))
        model.graph.input.extend(untyped("x"))
        self.run_model(model, "--mmap", "--output-dir=out", x=ints([-1]))
        self.assert_same(self.saved("y"), count(1, 1024))

    def test_data_beside_the_target_of_a_link(self) -> None:
        self.write("store/data", X.tobytes())
        (self.folder / "link.onnx").symlink_to(self.write("store/real.onnx", self.model(location="data")))
        self.assertIn("[1, -2, 3]", self.ortlite("run", "link.onnx").stdout)

    def test_refusals(self) -> None:
        self.write("data", X.tobytes())
        self.write("pointer", b"version https://git-lfs.github.com/spec/v1\nsize 12\n")
        for entries, message in [
            ({"location": str(self.folder / "data")}, "absolute"),
            ({"location": f"a/../../{self.folder.name}/data"}, "outside"),
            ({"location": "data\0"}, "not a file name"),
            ({}, "not a file name"),
            ({"location": "data", "offset": "4"}, "truncated"),
            ({"location": "data", "offset": str(2**63 - 1)}, "truncated"),
            ({"location": "data", "offset": "-4"}, "not a number of bytes"),
            ({"location": "data", "length": "8"}, "12 bytes, but 8"),
            ({"location": "pointer"}, "LFS"),
        ]:
            with self.subTest(entries):
                self.assertIn(message, self.refusal(self.model(**entries)))


class GraphTest(CommandTest):
    def test_bad_names(self) -> None:
        twice = [numpy_helper.from_array(X, "y"), numpy_helper.from_array(-X, "y")]
        for model, message in [
            (model_of([op("Neg", "lost")]), 'node "y" (Neg): the value "lost" is undefined'),
            (model_of([]), '"y" is undefined'),
            (model_of([op("Neg", "x"), op("Abs", "x")], INPUTS), '"y" is defined twice'),
            (model_of([op("Neg", "x", "x")], INPUTS), '"x" is defined twice'),
            (model_of([], initializers=twice), "defined twice, differently"),
            (model_of([op("Neg", "y")]), "cycle"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refusal(model))

    def test_cycle_through_a_subgraph(self) -> None:
        branch = helper.make_graph([], "branch", [], untyped("y"))
        self.assertIn("cycle", self.refusal(model_of([op("If", "x", then_branch=branch, else_branch=branch)], INPUTS)))

    def test_subgraph_sees_a_fed_default(self) -> None:
        branch = helper.make_graph([op("Neg", "w", "n")], "branch", [], untyped("n"))
        node = op("If", "c", then_branch=branch, else_branch=branch)
        model = model_of([node], untyped("c", "w"), initializers=[numpy_helper.from_array(X, "w")])
        self.assert_same(self.output(model, c=np.array(True)), -X)
        self.assert_same(self.output(model, c=np.array(True), w=2 * X), -2 * X)

    def test_long_name_of_the_default_domain(self) -> None:
        model = model_of([op("Neg", "x", domain="ai.onnx")], INPUTS)
        self.assert_same(self.output(model, x=X), -X)
        model.opset_import[0].domain, model.graph.node[0].domain = "ai.onnx", ""
        self.assert_same(self.output(model, x=X), -X)

    def test_versions(self) -> None:
        model = model_of([op("Neg", "x")], INPUTS, opset=99)
        model.ir_version = 50
        self.assertRegex(self.run_model(model, x=X).stderr, "(?s)IR version 50.*opset 99")
        del model.opset_import[:]
        self.assertIn("imports no opset", self.refusal(model))
        model.ir_version = 2
        self.assert_same(self.output(model, x=X), -X)

    def test_nothing_of_a_node_is_passed_over(self) -> None:
        def leaky(*attributes: AttributeProto) -> onnx.NodeProto:
            return onnx.NodeProto(op_type="LeakyRelu", input=["x"], output=["y"], attribute=attributes)

        slope = helper.make_attribute("alpha", 0.5)
        branch = helper.make_graph([op("Neg", "x", "n")], "branch", [], untyped("n"))
        for node, message in [
            (op("Relu", "x", ceiling=6.0), '"ceiling" is not supported'),
            (op("Relu", "x,limit"), 'nothing would read "limit"'),
            (op("Constant", "", value=numpy_helper.from_array(X), scale=2.0), '"scale" is not supported'),
            (op("If", "x", then_branch=branch, else_branch=branch, other=branch), '"other" is not supported'),
            (leaky(slope, slope), '"alpha" is given twice'),
            (leaky(AttributeProto(name="alpha", type=AttributeProto.FLOAT, i=2)), '"alpha" has type FLOAT, but holds'),
            (leaky(AttributeProto(name="alpha", ref_attr_name="slope")), '"alpha" refers to "slope"'),
            (leaky(helper.make_attribute("alpha", [branch])), '"alpha" has type GRAPHS'),
        ]:
            with self.subTest(message):
                model = model_of([node], INPUTS, initializers=[numpy_helper.from_array(X, "limit")], opset=40)
                self.assertIn(message, self.refusal(model, x=X))

    def test_lists_every_unsupported_operator(self) -> None:
        branch = helper.make_graph([op("Hidden", "x", "h")], "branch", [], untyped("h"))
        nodes = [op("Mystery", "x", f"m{index}") for index in range(7)] + [
            op("If", "x", then_branch=branch, else_branch=branch),
            op("ATen", "x", "a", domain="org.pytorch.aten"),
            op("Forest", "x", "z", domain="ai.onnx.ml"),
            op("Adam", "x", "t", domain="ai.onnx.preview.training"),
        ]
        message = self.refusal(model_of(nodes, INPUTS))
        for part in "5 unsupported", "Mystery (7 nodes", "Hidden", "dynamo=True", "ai.onnx.ml::Forest", "Training":
            self.assertIn(part, message)

    def test_every_truncation_is_refused(self) -> None:
        whole = model_of([op("Neg", "w")], initializers=[numpy_helper.from_array(X, "w")]).SerializeToString()
        for length in range(len(whole)):
            self.assertRegex(self.refusal(whole[:length]), "empty|truncated|imports no opset")

    def test_a_damaged_byte_never_crashes(self) -> None:
        model = calling(
            [call("F", "x", "t"), op("Add", "t,w")], function("F", "a", "b", op("Elu", "a", "b", alpha=2.0))
        )
        model.graph.initializer.append(numpy_helper.from_array(X, "w"))
        whole = model.SerializeToString()
        self.write("damaged/input_0.pb", numpy_helper.from_array(X))
        self.write("damaged/output_0.pb", numpy_helper.from_array(count(7)))
        for at, byte in enumerate(whole):
            for flip in 0x01, 0x08, 0x80:
                self.write(f"{at}_{flip}/model.onnx", whole[:at] + bytes([byte ^ flip]) + whole[at + 1 :])
                (self.folder / f"{at}_{flip}/test_data_set_0").symlink_to("../damaged")
        # No variant gives that result, so each must end as a reported failure.
        self.assertIn(f"\n0 passed, {3 * len(whole)} failed", self.ortlite("test", ".", status=1).stdout)

    def test_other_formats(self) -> None:
        for content, message in [
            (b"\x1f\x8b\x08\x00", "gzip"),
            (b'\x10\0\0\0\0\0\0\0{"w": {}}       ', "safetensors"),
            (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
            (numpy_helper.from_array(X).SerializeToString(), "no ONNX graph"),
        ]:
            self.assertIn(message, self.refusal(content))


def function(name: str, inputs: str, outputs: str, *nodes: onnx.NodeProto, opset: int = 21, **more: Any) -> Any:
    imports = [helper.make_opsetid("", opset)]
    return helper.make_function("local", name, inputs.split(","), outputs.split(","), nodes, imports, **more)


def call(name: str, inputs: str, outputs: str = "y", /, **attributes: Any) -> onnx.NodeProto:
    return op(name, inputs, outputs, domain="local", **attributes)


def referring(node: onnx.NodeProto, name: str, target: str) -> onnx.NodeProto:
    node.attribute.append(AttributeProto(name=name, ref_attr_name=target))
    return node


def calling(nodes: list[onnx.NodeProto], *functions: onnx.FunctionProto) -> onnx.ModelProto:
    model = model_of(nodes, INPUTS)
    model.functions.extend(functions)
    return model


class FunctionTest(CommandTest):
    def test_attribute_given_defaulted_or_left_to_the_operator(self) -> None:
        leaky = referring(op("LeakyRelu", "a", "b"), "alpha", "slope")
        plain = function("Leaky", "a", "b", leaky)
        defaulted = function("Leaky", "a", "b", leaky, attribute_protos=[helper.make_attribute("slope", 0.25)])
        outer = function("Outer", "a", "b", referring(call("Leaky", "a", "b"), "slope", "passed"))
        for model, slope in [
            (calling([call("Outer", "x", passed=0.5)], outer, defaulted), 0.5),
            (calling([call("Outer", "x")], outer, defaulted), 0.25),
            (calling([call("Outer", "x")], outer, plain), 0.01),
        ]:
            self.assert_same(self.output(model, x=X), floats([1, -2 * slope, 3]))

    def test_attribute_that_the_function_does_not_know(self) -> None:
        negate = function("F", "a", "b", op("Neg", "a", "b"), attributes=["unused"])
        self.assert_same(self.output(calling([call("F", "x", unused=1, __note="n")], negate), x=X), -X)
        self.assertIn('no attribute "slope"', self.refusal(calling([call("F", "x", slope=0.5)], negate)))
        twice = call("F", "x", unused=1)
        twice.attribute.append(helper.make_attribute("unused", 2))
        self.assertIn("given twice", self.refusal(calling([twice], negate)))

    def test_overloads(self) -> None:
        overloads = (
            function("F", "a", "b", op("Abs", "a", "b")),
            function("F", "a", "b", op("Neg", "a", "b"), overload="n"),
        )
        self.assert_same(
            self.output(calling([call("F", "x", "t"), call("F", "t", overload="n")], *overloads), x=X), -abs(X)
        )

    def test_name_of_a_built_in_operator(self) -> None:
        for name, overload, expected in [("Relu", "", np.maximum(X, 0)), ("Relu", "own", -X), ("Log1p", "", -X)]:
            negate = function(name, "a", "b", op("Neg", "a", "b"), overload=overload)
            negate.domain = ""
            self.assert_same(self.output(calling([op(name, "x", overload=overload)], negate), x=X), expected)

    def test_own_opset(self) -> None:
        old = function("F", "a", "b", op("Clip", "a", "b", min=0.0, max=2.0), opset=6)
        self.assert_same(self.output(calling([call("F", "x")], old), x=X), floats([1, 0, 2]))

    def test_absent_inputs_and_outputs(self) -> None:
        clip = function("F", "a,low,high", "n,b", op("Neg", "a", "n"), op("Clip", "n,low,high", "b"))
        self.assert_same(self.output(calling([call("F", "x,", ",y")], clip), x=X), -X)

    def test_output_that_is_an_input_or_a_repeat(self) -> None:
        same = function("F", "a", "a,b,b", op("Abs", "a", "b"))
        self.assert_same(
            self.output(calling([call("F", "x", "p,q,r"), op("Sum", "p,q,r")], same), x=X), floats([3, 2, 9])
        )

    def test_graph_attribute_sees_the_callers_names(self) -> None:
        branches = referring(referring(op("If", "c", "b"), "then_branch", "body"), "else_branch", "body")
        truth = op("Constant", "", "c", value=numpy_helper.from_array(np.array(True)))
        body = helper.make_graph([op("Neg", "x", "n")], "body", [], untyped("n"))
        model = calling([op("Abs", "x", "t"), call("F", "t", body=body)], function("F", "x", "b", truth, branches))
        self.assert_same(self.output(model, x=X), -X)

    def test_refusals(self) -> None:
        last = function("F40", "a", "b", op("Neg", "a", "b"))
        doubling = [
            function(f"F{n}", "a", "b", call(f"F{n + 1}", "a", "t"), call(f"F{n + 1}", "t", "b")) for n in range(40)
        ]
        chain = [function(f"F{n}", "a", "b", call(f"F{n + 1}", "a", "b")) for n in range(-60, 40)]
        for model, message in [
            (calling([call("F", "x")], function("F", "a", "b", call("F", "a", "b"))), "recursive"),
            (calling([call("F", "x")], function("F", "a", "b", op("Neg", "x", "b"))), '"x" is undefined'),
            (calling([call("F", "x")], function("F", "a", "b", op("Mystery", "a", "b"))), "Mystery"),
            (calling([call("F", "x")], function("F", "a", "b")), 'output "b" has no value'),
            (calling([call("F40", "x,x")], last), "the call has 2 inputs"),
            (calling([call("F-60", "x")], *chain, last), "nesting limit"),
            (calling([call("F15", "x")], *doubling, last), "node limit"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refusal(model))
