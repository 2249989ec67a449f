"""`ortlite inspect`."""

import itertools
import json
import re
from html.parser import HTMLParser
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.python.cases.kit import floats, info, ints, op
from tests.python.command import CommandTest, model_of, untyped
from tests.python.networks import Network

HOSTILE = ["</script><script>alert(1)</script>", "<!--<script>", "\"'><img src=x>{data}", "\x1b[2J\u202e", "__proto__"]


class Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.texts: list[str] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


class InspectTest(CommandTest):
    def inspect(self, model: onnx.ModelProto, *flags: str) -> Any:
        words = "inspect", self.write("m.onnx", model), "--plan", "--nodes", *flags
        self.text = self.ortlite(*words).stdout
        return json.loads(self.ortlite(*words, "--json").stdout)

    def test_counts_and_plan(self) -> None:
        net = Network(2)
        wide = net.add("Relu", net.conv(net.pad("x", 1, "reflect"), pads=(0, 0), outputs=16))
        found = self.inspect(net.model(net.conv(wide, inputs=16)), "--dim=height=10", "--dim=width=20")
        self.assertEqual(found["inputs"][0]["shape"], ["batch", 2, "height", "width"])
        self.assertEqual(found["outputs"][0]["planned_shape"], [1, 2, 10, 20])
        self.assertEqual(
            (found["opsets"], found["operators"]), ({"": 21}, {"Conv": 2, "Identity": 1, "Pad": 1, "Relu": 1})
        )
        self.assertEqual((found["parameters"], found["flops"]), (2 * 288, 2 * 2 * 288 * 200))
        self.assertEqual((found["loads"], found["error"], found["unsupported"]), (True, None, []))
        fused = next(step for step in found["steps"] if "Relu" in step["op_types"])
        self.assertEqual((fused["op_types"], fused["layout"]), (["Pad", "Conv", "Relu"], "channels last"))
        self.assertRegex(self.text, r"channels last .* Pad\+Conv\+Relu")
        self.assertIn("relu2  ", self.text)

    def test_the_plan_is_that_of_a_run(self) -> None:
        net = Network(2)
        sizes = "--dim=height=16", "--dim=width=24"
        found = self.inspect(net.model(net.unet("x", 2)), *sizes)
        profile = json.loads(self.ortlite("profile", "m.onnx", *sizes, "--runs=1", "--json").stdout)
        self.assertEqual(*([(step["kernel"], step["nodes"]) for step in each["steps"]] for each in (found, profile)))
        self.assertLessEqual(max(block["offset"] + block["bytes"] for block in found["arena"]), found["arena_bytes"])
        for a, b in itertools.combinations(found["arena"], 2):
            together = max(a["first_step"], b["first_step"]) < min(a["last_step"], b["last_step"])
            self.assertFalse(
                together and a["offset"] < b["offset"] + b["bytes"] and b["offset"] < a["offset"] + a["bytes"]
            )

    def test_open_sizes_are_assumed_aloud(self) -> None:
        net = Network(1)
        result = self.ortlite("inspect", self.write("m.onnx", net.model(net.conv("x"))))
        self.assertIn("assuming --dim batch=1 --dim width=128", result.stderr)
        self.assertIn("here float32[1,2,128]", result.stdout)
        found = self.inspect(model_of([op("Neg", "x")], untyped("x")))
        self.assertEqual((found["loads"], found["flops"]), (True, None))
        self.assertIn("--dim x=", found["error"])

    def test_shapes_that_depend_on_data(self) -> None:
        nodes = [
            op("Neg", "x", "a"),
            op("NonZero", "a", "b"),
            op("Cast", "b", "c", to=TensorProto.FLOAT),
            op("Exp", "c"),
        ]
        found = self.inspect(model_of(nodes, [info("x", floats([0, 0, 0]))]), "x=[1,0,2]")
        self.assertIn("dynamic", [step["kernel"] for step in found["steps"]])
        self.assertEqual(found["steps"][-1]["output_shape"], [1, 2])
        large = self.inspect(model_of(nodes, [info("x", floats([0]), [None])]), "--dim=x=5000")
        self.assertEqual(large["steps"][-1]["output_shape"], [1, 5000])

    def test_sizes_beyond_this_machine_can_be_planned(self) -> None:
        net = Network(2)
        model = net.model(net.add("Tanh", net.conv(net.conv("x"))))
        found = self.inspect(model, "--dim=height=200000", "--dim=width=200000")
        self.assertGreaterEqual(found["arena_bytes"], 2 * 4 * 200000**2)

    def test_lists_every_unsupported_node(self) -> None:
        branch = helper.make_graph([op("Hidden", "x", "inner", domain="my")], "branch", [], untyped("inner"))
        nodes = [op("Odd", "x", f"odd{index}", domain="my") for index in range(8)]
        nodes += [op("Pad", "x,x", "pad", mode="sideways"), op("If", "x", then_branch=branch, else_branch=branch)]
        model = model_of(nodes, [info("x", floats([0]))])
        found = self.inspect(model, "--html=page.html")
        listed = [(problem["node"], problem["op_type"]) for problem in found["unsupported"]]
        self.assertEqual(
            listed, [*((f"odd{i}", "my::Odd") for i in range(8)), ("pad", "Pad"), *[("inner", "my::Hidden")] * 2]
        )
        self.assertIn("sideways", found["unsupported"][8]["reason"])
        self.assertEqual((found["loads"], found["steps"], found["operators"]["my::Odd"]), (False, None, 8))
        self.assertIn('"odd7"', self.text)

    def test_lists_every_node_that_refuses_its_inputs(self) -> None:
        net = Network(2)
        model = net.model(net.conv("x", inputs=5), net.add("Reshape", "x", ints([7])))
        self.assertEqual([problem["op_type"] for problem in self.inspect(model)["unsupported"]], ["Conv", "Reshape"])

    def test_long_metadata_is_cut_even_if_it_is_no_text(self) -> None:
        model = model_of([op("Neg", "x")], untyped("x"))
        helper.set_model_props(model, {"blob": "?" * 5000})
        name = self.write("m.onnx", model.SerializeToString().replace(b"?" * 5000, b"\x80" * 5000))
        self.assertIn(self.ortlite("inspect", name).stdout.count("\\x80"), range(90, 101))

    def test_what_is_no_model_is_an_error(self) -> None:
        self.assertIn("HTML", self.ortlite("inspect", self.write("m", b"<!DOCTYPE html>\n"), status=1).stderr)
        self.assertIn("absent", self.ortlite("inspect", "absent", status=1).stderr)

    def test_the_page_stands_alone_and_names_stay_text(self) -> None:
        nodes = [helper.make_node("Neg", [a], [b], b) for a, b in itertools.pairwise(HOSTILE)]
        found = self.inspect(model_of(nodes, [info(HOSTILE[0], np.zeros(3))], HOSTILE[-1:]), "--html=new/page.html")
        self.assertNotIn("\x1b", self.text)
        text = (self.folder / "new/page.html").read_text("ascii")
        page = Page(text)
        self.assertEqual([tag for tag, _ in page.tags if tag in ("script", "img", "link")], ["script"] * 2)
        self.assertEqual(json.loads(next(part for part in page.texts if part.startswith('{"model"'))), found)
        self.assertEqual(re.findall(r"https?://[^\s\"]+|innerHTML", text), ["http://www.w3.org/2000/svg"])
