"""CSV files as inputs of `ortlite run`."""

import io
import zipfile

import numpy as np
from onnx import TensorProto

from tests.python.cases.kit import count, floats, ints
from tests.python.test_cli_media import IDENTITY, MediaTest, taking

MATRIX, WHOLE = taking(["rows", "columns"]), taking(["rows", "columns"], TensorProto.INT64)
VALUES = floats([[1.5, -2, 1234.25], [0.125, 5e-7, 6]])
PLAIN = "1.5,-2,1234.25\n0.125,5e-7,6\n"
GERMAN = "1,5;-2;1234,25\r\n0,125;5,00E-07;6\r\n"


class TableTest(MediaTest):
    def test_reads_alike_however_it_is_saved(self) -> None:
        texts = [PLAIN, PLAIN.strip(), GERMAN, GERMAN.replace(";", "\t")]
        texts += [PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", ",,\n", "\t\n", "\n\t")]
        texts += [PLAIN.replace(",", separator) for separator in (";", "\t", "|", " ", "   ", " , ", ",\t")]
        texts += [start + PLAIN for start in ("a,b,c\n", "sep=,\n", "\n,,\n", "# made by a script; 2 rows\n")]
        texts += [
            "sep=:\r\n" + PLAIN.replace(",", ":"),
            '"size, in m","say ""when""","two\nlines; or\tmore"\n' + PLAIN,
            "Results, May;;\n;;\nGröße, m;2nd;c\n" + GERMAN + ";;\r\n\r\n",
            '"1.5"\t"-2"\t1234.25\n0.125 5e-7 6',
            '"1.5","-2","1,234.25"\n"0.125","5e-7","6"',
            '"1,5",-2,"1234,25"\n"0,125","5,0e-7",6',
            "1,5;\u22122;1.234,25\n,125;5E-7;+6",
            "1,5;-2;1\u202f234,25\n0,125;5e-7;6,",
            "1.5;-2;1'234.25\n.125;5e-7;6.0",
            ",1.5,-2,1234.25\n,0.125,5e-7,6\n",
            "Results,,\n,,\n" + PLAIN,
            ",0,1,2\n0,1.5,-2,1234.25\n1,0.125,5e-7,6\n",
            ",a,b,c\n0,1.5,-2,1234.25\n1,0.125,5e-7,6\n",
            '"","a","b","c"\n"1",1.5,-2,1234.25\n"2",0.125,5e-7,6\n',
        ]
        files = [text.encode() for text in texts] + [("\ufeff" + PLAIN).encode("utf-16-be")]
        files += [("Größe;b;c\r\n" + GERMAN).encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")]
        for file in *files, PLAIN.encode("utf-8-sig"):
            with self.subTest(file):
                self.assert_same(self.fed(MATRIX, file), VALUES)

    def test_what_numpy_saves(self) -> None:
        values = np.random.default_rng(0).standard_normal((50, 4))
        values[0, :3] = np.nan, np.inf, -np.inf
        for array, element in (values, TensorProto.DOUBLE), (ints([[2**53, -7]]), TensorProto.INT64):
            file = io.BytesIO()
            np.savetxt(file, array, header="a b c d")
            self.assert_same(self.fed(taking(None, element), file.getvalue()), array)

    def test_three_digits_after_a_mark(self) -> None:
        for text, expected in [
            ("1.234,5.678", [1.234, 5.678]),
            ("1,234;5,678", [1.234, 5.678]),
            ("1.234;0.5", [1.234, 0.5]),
            ("1,234\t0,5", [1.234, 0.5]),
            ("1.234;1.000,5", [1234, 1000.5]),
            ("1,234\t1,000,000", [1234, 1e6]),
            ('"1,234",0.5', [1234, 0.5]),
        ]:
            self.assert_same(self.fed(MATRIX, text.encode()), floats([expected]))

    def test_types(self) -> None:
        for element, text, expected in [
            (TensorProto.INT64, f"{2**63 - 1},{-(2**63)},{2**53 + 1}.0", ints([2**63 - 1, -(2**63), 2**53 + 1])),
            (TensorProto.UINT64, f"{2**64 - 1},1E+03", ints([2**64 - 1, 1000], np.uint64)),
            (TensorProto.INT64, "-1.50E+2,2500e-2,-0.0,0.007e3", ints([-150, 25, 0, 7])),
            (TensorProto.BOOL, "TRUE,false,1", np.array([True, False, True])),
            (TensorProto.FLOAT16, "0.1,2049", np.array([0.1, 2049], np.float16)),
        ]:
            self.assert_same(self.fed(taking(["n"], element), text.encode()), expected)
        self.assert_same(self.fed(IDENTITY, b"1,2"), ints([[1, 2]]))
        self.assert_same(self.fed(IDENTITY, b"1,2.5"), floats([[1, 2.5]]))

    def test_shapes(self) -> None:
        row, column, rows = b"1,2,3,4\n", b"x\n1\n2\n3\n4\n", b"1,2,3,4\n5,6,7,8\n"
        cases: list[tuple[bytes, list[int | str], tuple[int, ...]]] = [
            (b"1\n", [], ()),
            (row, ["n"], (4,)),
            (column, ["n"], (4,)),
            (column, ["n", "m"], (4, 1)),
            (column, ["batch", 4], (1, 4)),
            (column, ["batch", 1, "t"], (1, 1, 4)),
            (rows, ["batch", "t", 4], (1, 2, 4)),
            (rows, [1, "h", "w", 1], (1, 2, 4, 1)),
            (rows, ["batch", 1, 2, 2], (2, 1, 2, 2)),
        ]
        for file, declared, shape in cases:
            self.assert_same(self.fed(taking(declared), file), count(*shape))
        for sizes in [4, 2], [8], []:
            self.assertIn("2 rows of 4 columns, but input", self.refusal(taking(sizes), x=rows))

    def test_one_column_with_decimal_commas(self) -> None:
        """It has no semicolon, and so looks like two columns of integers."""
        for file in b"sep=;\n1,5\n2,25\n", b"weight\n1,5\n2,25\n", b'"1,5"\n"2,25"\n':
            self.assert_same(self.fed(taking(["n", 1]), file), floats([[1.5], [2.25]]))
        self.assert_same(self.fed(MATRIX, b"1,5\n2,25\n"), floats([[1, 5], [2, 25]]))
        for model, file in (taking(["n"]), b"1,5\n2,25\n"), (MATRIX, b"1,5\n2\n"), (MATRIX, b"weight\n1,5\n2,25\n"):
            self.assertIn("put the line sep=; at its top", self.refusal(model, x=file))

    def test_refusals_name_the_cell(self) -> None:
        for model, text, message in [
            (MATRIX, "1,2,3\n4,5\n", "row 2, column 3: the row has 2 cells, but row 1 has 3"),
            (MATRIX, "a;b\n1;2\n\n3;4;5\n", "row 4, column 3: the row has 3 cells"),
            (MATRIX, "1;2\n3\n", "row 2, column 2: the row has 1 cell"),
            (MATRIX, "a,b,c\n1,2\n", "row 2, column 3"),
            (MATRIX, "1,,3\n4,5,6\n", "row 1, column 2 is empty"),
            (MATRIX, "1,2,\n4,5,6\n", "row 1, column 3 is empty"),
            (MATRIX, "1,2,3\n4,5,\n", "row 2, column 3 is empty"),
            (MATRIX, "1,2\n,\n3,4\n", "row 2, column 1 is empty"),
            (MATRIX, "1\n\n3\n", "row 2, column 1 is empty"),
            (MATRIX, "1,x\n3,4\n", 'row 1, column 2: "x" is not a number'),
            (MATRIX, "1O\n2\n", 'row 1, column 1: "1O" is not a number'),
            (MATRIX, "NA,#N/A\n1,2\n", 'row 1, column 1: "NA" is not a number'),
            (MATRIX, "$1.50,$2.25\n3,4\n", '"$1.50" is not a number'),
            (MATRIX, "1,50%\n", '"50%" is not a number'),
            (MATRIX, "1;1,23,4\n", '"1,23,4" is not a number'),
            (MATRIX, "1,5;2.5\n", '"1,5" in row 1, column 1 and "2.5" in row 1, column 2 differ'),
            (MATRIX, "7;1.234\n", 'row 1, column 2: "1.234" may be 1234 or'),
            (MATRIX, "0,5;1.234\n", '"1.234" may be 1234 or'),
            (MATRIX, "7\t1,234\n", '"1,234" may be 1234 or'),
            (MATRIX, "0,1\n0.5,1.0\n2.0,3.5\n", "row 1, column 1: the row may be data, or a header"),
            (MATRIX, "2,5\n1,05\n", 'row 2, column 2: "05" may be the end of a number'),
            (MATRIX, ",a\n7,1\n3,2\n", "row 1, column 1: the column has no name"),
            (MATRIX, '1,2\n3,"4\n', "row 2, column 2: the quotation mark is never closed"),
            (MATRIX, '1,"2"3\n', "row 1, column 2: text follows"),
            (MATRIX, "1,1e39\n", 'row 1, column 2: "1e39" does not fit the float32'),
            (MATRIX, "a,b\n", "no numbers"),
            (MATRIX, "\ufeff\r\n", "no numbers"),
            (WHOLE, "1,2.5\n", 'row 1, column 2: "2.5" does not fit the int64'),
            (WHOLE, f"{2**63}\n", "does not fit"),
            (WHOLE, "nan\n", "does not fit"),
            (WHOLE, "1.23457E+15\n", "lacks the integer's last digits"),
            (taking(None, TensorProto.UINT8), "1\n256\n", 'row 2, column 1: "256" does not fit the uint8'),
            (taking(None, TensorProto.STRING), "1\n", "takes text from below a header"),
        ]:
            with self.subTest(text):
                self.assertIn(message, self.refusal(model, x=text.encode()))

    def test_a_workbook_gets_advice(self) -> None:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("xl/workbook.xml", "")
        self.assertIn("Save the sheet as CSV", self.refusal(MATRIX, x=file.getvalue()))
