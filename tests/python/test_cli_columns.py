"""Tables with a header, into and out of `ortlite run`."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.python import maps
from tests.python.cases.kit import floats, ints, op
from tests.python.command import CommandTest, model_of
from tests.python.test_cli_media import IDENTITY, taking

FLOAT, INT64, STRING, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING, TensorProto.BOOL


def echo(**inputs: tuple[int, Sequence[int | None]]) -> onnx.ModelProto:
    """Each output is named after its input, with "_2"."""
    declared = [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()]
    return model_of([op("Identity", name, f"{name}_2") for name in inputs], declared, [f"{name}_2" for name in inputs])


def people(batch: int | None = None) -> onnx.ModelProto:
    return echo(city=(STRING, [batch, 1]), height=(FLOAT, [batch, 1]), id=(INT64, [batch]), adult=(BOOL, [batch, 1]))


PEOPLE = f'city,height,id,adult\n"Köln, ""Süd""\nam Rhein",1.5,{2**53 + 1},True\nNA,,-7,false\n,0.25,3,1\n'
EXPECTED = [
    [['Köln, "Süd"\nam Rhein'], ["NA"], [""]],
    [[1.5], ["nan"], [0.25]],
    [2**53 + 1, -7, 3],
    [[True], [False], [True]],
]


def rows_of(text: str, separator: str = ",") -> list[list[str]]:
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


def saved(rows: Sequence[Sequence[Any]], **dialect: Any) -> str:
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


class TableCommandTest(CommandTest):
    def run_on(self, model: onnx.ModelProto, table: str | bytes, *flags: str, status: int = 0) -> str:
        """Returns what it prints, and keeps the notes."""
        file = self.write("in.csv", table.encode() if isinstance(table, str) else table)
        result = self.ortlite("run", self.write("m.onnx", model), file, *flags, status=status)
        self.notes = result.stderr
        return result.stdout

    def values(self, model: onnx.ModelProto, table: str | bytes, *flags: str) -> list[Any]:
        return [output["values"] for output in json.loads(self.run_on(model, table, "--json", *flags))["outputs"]]

    def assert_refused(self, cases: Sequence[tuple[onnx.ModelProto, str | bytes, str]], *flags: str) -> None:
        for model, table, message in cases:
            with self.subTest(table):
                self.assertEqual(self.run_on(model, table, *flags, status=1), "")
                self.assertIn(message, self.notes)

    def written(self, name: str = "out.csv") -> str:
        return (self.folder / name).read_bytes().decode()


class NamedColumnTest(TableCommandTest):
    def test_reads_alike_however_it_is_saved(self) -> None:
        rows = rows_of(PEOPLE)
        texts = [PEOPLE, PEOPLE.strip(), PEOPLE + "\n\n,,,\n", "sep=,\n" + PEOPLE, "Report; May\n\n" + PEOPLE]
        texts += [saved(rows, delimiter=separator) for separator in ",;\t|"]
        texts += [
            saved(rows, quoting=csv.QUOTE_ALL),
            saved([[cell.replace(".", ",") for cell in row] for row in rows], delimiter=";"),
            saved([row[::-1] for row in rows]),
            saved([[*row, ""] for row in rows]),
            saved([[label, *row] for label, row in zip(["", 9, 4, 7], rows, strict=True)]),
            saved([[*row, remark] for remark, row in zip(["note", 5, "", "a; b | c"], rows, strict=True)]),
            saved([[" City", "HEIGHT ", "Id", "adult?"], *rows[1:]]),
            saved([rows[0], [], *rows[1:]]),
        ]
        for table in *map(str.encode, texts), PEOPLE.encode("utf-8-sig"), PEOPLE.encode("utf-16"):
            with self.subTest(table):
                self.assertEqual(self.values(people(), table), EXPECTED)

    def test_a_model_of_one_row_runs_for_each(self) -> None:
        self.assertEqual(self.values(people(batch=1), PEOPLE), EXPECTED)
        self.assertEqual(self.values(taking([1, 2]), "1,2\n3,4\n5,6\n"), [[[1, 2], [3, 4], [5, 6]]])
        declared = [helper.make_tensor_value_info("x", INT64, [1, 1])]
        lookup = model_of([op("Gather", "x,x")], declared)
        self.assert_refused([(lookup, "x\n0\n0\n5\n", "row 4: ")])

    def test_text_stays_as_it_is(self) -> None:
        model = echo(text=(STRING, [None]))
        table = 'text\n" padded "\n007\none, two; three\n""\n'
        self.assertEqual(self.values(model, table), [[" padded ", "007", "one, two; three", ""]])
        self.assertEqual(self.values(model, "id,review\n1,good; very\n", "--columns=review"), [["good; very"]])
        self.assertNotIn("\x1b", self.run_on(model, "text\nx\x1b[2Jy\n"))

    def test_names_as_converters_spell_them(self) -> None:
        model = echo(petal_width__cm_=(FLOAT, [None]), a=(FLOAT, [None]), A=(FLOAT, [None]))
        self.assertEqual(self.values(model, "A,Petal width (cm),a\n1,2,3\n"), [[2], [3], [1]])

    def test_other_inputs_beside_the_table(self) -> None:
        model = echo(scale=(FLOAT, []), a=(FLOAT, [None]), rest=(FLOAT, [None, 2]))
        self.assertEqual(self.values(model, "u,a,name,v\n1,2,Ann,3\n", "scale=9"), [9, [2], [[1, 3]]])
        self.assertEqual(self.values(model, "u,b,v\n1,2,3\n", "scale=9", "--columns=b,v,u"), [9, [2], [[3, 1]]])

    def test_many_tables(self) -> None:
        tables = [self.write(f"{name}.csv", f"b,a\n1,{name}\n".encode()) for name in ("5", "6")]
        model = self.write("m.onnx", echo(a=(INT64, [None]), b=(INT64, [None])))
        self.ortlite("run", model, *tables, "--output=out/{name}.csv")
        self.assertEqual([self.written(f"out/{name}") for name in tables], ["a_2,b_2\n5,1\n", "a_2,b_2\n6,1\n"])

    def test_refusals_name_the_cell(self) -> None:
        model, text = echo(a=(INT64, [None]), name=(STRING, [None])), echo(text=(STRING, [None]))
        self.assert_refused(
            [
                (model, "a,nmae\n1,x\n", 'has no column "name". Did you mean "nmae"?'),
                (model, "a,name,a\n1,x,2\n", 'row 1, column 1 and column 3 may both be "a"'),
                (model, "a,name\n1,x\n,y\n", "row 3, column 1 is empty, and the int64"),
                (model, "a,name\n1.5,x\n", 'row 2, column 1: "1.5" does not fit the int64'),
                (model, "a,name\none,x\n", 'row 2, column 1: "one" is not a number'),
                (model, "a,name\n1,x,y\n", "row 2, column 3: the row has 3 cells, but row 1 has 2"),
                (model, "name,a,c\nx,1,\ny,2,3,\n", "row 3, column 4: the row has 4 cells"),
                (model, "a,name\n1\n", "row 2, column 2: the row has 1 cell"),
                (model, "a,name\n1,x\n,\n2,y\n", "row 3, column 1 is empty, like all of its row"),
                (model, "a,name\n1,x\na,name\n2,y\n", "row 3, column 1: the row repeats the header"),
                (model, 'a,name\n1,"x\n2,y\n', "row 2, column 2: the quotation mark is never closed"),
                (model, "a,name\n1,Köln\n".encode("cp1252"), "row 2, column 2 is not UTF-8"),
                (model, "name,a\nx,1\ny,2\nTotal:,3\n", 'row 4, column 1: the last row starts with "Total:"'),
                (model, "a,name\n1,x\n".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
                (model, "", "it has no bytes"),
                (model, "a,name\n", "no rows below the header"),
                (model, "1,x\n", "a table with their names in its header"),
                (text, "good\ntext\nbad\n", "takes text from below a header"),
                (text, "text\ngood\n\nbad\n", "row 3, column 1 is empty"),
            ]
        )


class FeatureTest(TableCommandTest):
    def test_all_numbers_make_one_matrix(self) -> None:
        for table in [
            "a,b\n1,\n3,4\n",
            "a,b\n1,NA\n3,4\n",
            "a,species,b\n1,iris,\n3,rose; red,4\n",
            ",a,b\n17,1,\n5,3,4\n",
            ",0,1\n17,1,\n5,3,4\n",
            ",Unnamed: 0,a,b\n0,17,1,\n1,5,3,4\n",
            '"","a","b"\n"Mazda",1,NA\n"Volvo",3,4\n',
            "x;y\n1,0;\n3,0;4,0\n",
        ]:
            with self.subTest(table):
                self.assertEqual(self.values(taking([None, 2]), table), [[[1, "nan"], [3, 4]]])
        self.assertEqual(self.values(taking([None, 1]), 'a\n1\n""\n'), [[[1], ["nan"]]])

    def test_chosen_columns(self) -> None:
        table = 'id,"size, in m",b,target\n1,2,3,4\n'
        self.assertEqual(self.values(taking([None, 2]), table, '--columns=b,"size, in m"'), [[[3, 2]]])
        self.assert_refused([(taking([None, 2]), table, 'has no column "targte". Did you mean')], "--columns=b,targte")
        self.run_on(taking([None, 2]), table, "--columns=b,,id", status=2)

    def test_doubt_is_refused(self) -> None:
        model = taking([None, 2])
        self.assert_refused(
            [
                (model, "a,b,target\n5,2,3\n", 'They are "a", "b", "target"; --columns chooses'),
                (model, "id,a,sex\n1,5,male\n2,6,male\n3,8,female\n", 'row 1, column 1: "id" counts the rows'),
                (model, "age,sex\n31,male\n45,female\n", 'row 1, column 2: "sex" holds text'),
                (model, "a,b,c\n1,2,3\n4,5,six\n", 'row 3, column 3: "six" is not a number'),
                (model, "a,b,price\n1,2,$3\n", '"$3" is not a number'),
                (model, ",a\n7,1\n3,2\n", "the column has no name"),
            ]
        )


class MapRowTest(TableCommandTest):
    MODEL = maps.vectorize(["age", "city=Oslo", "city=Paris", "zip=75001"])

    def test_each_row_is_a_map(self) -> None:
        table = "id;zip;city;age\n1;75001;Paris;30,5\n2;0150;Oslo;\n3;;Rome;nan\n"
        self.assertEqual(self.values(self.MODEL, table), [[[30.5, 0, 1, 1], [0, 1, 0, 0], ["nan", 0, 0, 0]]])
        self.assertIn('row 4, column 3: the model knows no category "Rome"', self.notes)
        self.assertIn('leave out "id"', self.notes)
        self.assertEqual(self.values(self.MODEL, "age,city=Oslo,city=Paris,zip\n1,2,3,4\n"), [[[1, 2, 3, 0]]])
        self.assertEqual(self.values(maps.vectorize([7, -1], STRING), "-1,7\na,b\nc,\n"), [[["b", "a"], ["", "c"]]])

    def test_a_feature_without_a_column(self) -> None:
        self.assert_refused(
            [
                (self.MODEL, "agee,city,zip\n1,Oslo,1\n", 'has no column "age". Did you mean "agee"?'),
                (self.MODEL, "1,Oslo,1\n", 'no header with the keys of input "x"'),
                (self.MODEL, "age,city,zip\nold,Oslo,1\n", 'row 2, column 1: "old" is not a number'),
            ]
        )
        self.assertEqual(self.values(self.MODEL, "age,city\n1,Oslo\n", "--columns=city"), [[[0, 1, 0, 0]]])

    def test_maps_in_and_out(self) -> None:
        self.run_on(maps.vectorize_and_zip(["a", "b"], ["no", "yes"]), "b,a\n1,2\n3,4\n", "--output=out.csv")
        self.assertEqual(self.written(), "y_no,y_yes\n2,1\n4,3\n")
        for declared in maps.map_type(STRING), maps.list_type(STRING):
            self.run_on(maps.identity(declared), ",b,a\n0,1,2\n1,3,4\n", "--output=out.csv")
            self.assertEqual(self.written(), "y_b,y_a\n1,2\n3,4\n")


class TableOutputTest(TableCommandTest):
    def table_of(self, array: Any, *flags: str, name: str = "out.csv") -> str:
        self.run_model(IDENTITY, f"--output={name}", *flags, x=array)
        return self.written(name)

    def test_a_label_and_a_column_for_each_class(self) -> None:
        nodes = [op("ArgMax", "x", "label", axis=1, keepdims=0), maps.zipper(["cat", "dog, large"], result="p")]
        outputs = {"label": helper.make_tensor_type_proto(INT64, [None]), "p": maps.list_type(STRING)}
        model = maps.model(nodes, {"x": helper.make_tensor_type_proto(FLOAT, [None, 2])}, outputs)
        self.run_on(model, "a,b\n0.1,0.9\n0.75,0.25\n", "--output=out.csv", "--output=label=label.tsv")
        self.assertEqual(self.written(), 'label,p_cat,"p_dog, large"\n1,0.1,0.9\n0,0.75,0.25\n')
        self.assertEqual(self.written("label.tsv"), "label\n1\n0\n")

    def test_shapes(self) -> None:
        self.assertEqual(self.table_of(floats(1.5)), "y\n1.5\n")
        self.assertEqual(self.table_of(ints([[1, 2], [3, 4]]), name="out.tsv"), "y[0]\ty[1]\n1\t2\n3\t4\n")
        self.assertEqual(self.table_of(ints([[[1], [2]]])), '"y[0,0]","y[1,0]"\n1,2\n')
        self.assertEqual(self.table_of(np.zeros((0, 2))), "y[0],y[1]\n")
        labels = self.write("labels.txt", b"no\nyes\n")
        self.assertEqual(self.table_of(floats([[0, 1]]), f"--labels={labels}"), "y_no,y_yes\n0,1\n")

    def test_numbers_come_back_exactly(self) -> None:
        bits = np.random.default_rng(0).integers(0, 2**32, (3000, 4), np.uint32).view(np.float32)
        bits[0] = np.inf, -np.inf, -np.nan, 1e-45
        self.assert_same(self.output(taking([None, 4]), x=self.table_of(bits).encode()), bits)

    def test_text_stays_text(self) -> None:
        kept = ["plain", "", " a ", 'say "x"', "a,b;c\td", "two\r\nlines", "007", "-1", "-", "größe", "\x1b[2J"]
        formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "\t=A1"]
        for name, separator in ("out.csv", ","), ("out.tsv", "\t"):
            rows = rows_of(self.table_of(np.array(kept + formulas), name=name), separator)
            self.assertEqual(rows, [[text] for text in ["y", *kept, *(f"'{text}" for text in formulas)]])
        self.run_on(echo(**{"=a": (INT64, [None])}), "1\n", "--output=out.csv")
        self.assertEqual(self.written(), '"\'=a_2"\n1\n')

    def test_a_failure_leaves_the_earlier_file(self) -> None:
        self.write("out.csv", b"earlier")
        model = echo(a=(FLOAT, [None]), b=(FLOAT, [None]))
        self.assert_refused([(model, "a\n1\n2\n", 'output "a_2" has 2 rows, but')], "b=[1]", "--output=out.csv")
        self.assert_refused([(model, "a,b\n1,2\n", "would overwrite the input")], "--output=in.csv")
        self.assertEqual(self.written(), "earlier")
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["in.csv", "m.onnx", "out.csv"])
