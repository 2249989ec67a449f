"""The registry against onnx's schemas, against onnxruntime's registry, and against its page in the docs."""

import math
import unittest

from scripts import operators_page
from tests.python import missing_operators, schemas
from tests.python.testing import query

DOMAINS = ("", "ai.onnx.ml")  # They share no name.


class RegistryTest(unittest.TestCase):
    def setUp(self) -> None:
        self.registry = {operator["name"]: operator for operator in query("operators") if operator["domain"] in DOMAINS}
        self.versions = {name: history for domain in DOMAINS for name, history in schemas.versions(domain).items()}
        self.known = {name: history for name, history in self.versions.items() if name in self.registry}

    def test_has_every_operator(self) -> None:
        self.assertEqual(sorted(self.versions.keys() - self.registry.keys()), [])

    def test_first_versions(self) -> None:
        for name, history in self.known.items():
            with self.subTest(name):
                self.assertEqual(self.registry[name]["since"], history[0].since_version)

    def test_arity_covers_every_version(self) -> None:
        for name, history in self.known.items():
            for schema in history:
                for side, least, most in [
                    ("inputs", schema.min_input, schema.max_input),
                    ("outputs", schema.min_output, schema.max_output),
                ]:
                    with self.subTest(name, version=schema.since_version, side=side):
                        ours = self.registry[name][side]
                        self.assertLessEqual(ours["min"], least)
                        self.assertGreaterEqual(math.inf if ours["max"] is None else ours["max"], most)

    def test_types_cover_every_version(self) -> None:
        for name, history in self.known.items():
            with self.subTest(name):
                firsts = [(schema, schema.inputs[0].type_str) for schema in history if schema.inputs]
                allowed = {schemas.plain_name(dtype) for first in firsts for dtype in schemas.element_types(*first)}
                missing = allowed - set(map(schemas.plain_name, self.registry[name]["types"]))
                # Col2Im adds, which strings cannot do.
                self.assertEqual(missing, {"string"} if name == "Col2Im" else set())

    def test_each_operator_of_onnxruntime_runs_or_has_a_reason(self) -> None:
        implemented = {(operator["domain"], operator["name"]) for operator in query("operators")}
        self.assertEqual(missing_operators.unexplained(implemented), [], "see tests/python/missing_operators.py")
        lacking = missing_operators.onnxruntime_operators() - implemented
        self.assertEqual(missing_operators.explained().keys() - lacking, set(), "these need no reason")

    def test_page_is_current(self) -> None:
        self.assertTrue(operators_page.PAGE.read_text() == operators_page.page(), "run ./dev docs")
