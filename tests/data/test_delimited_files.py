"""Every dialect of a delimited file gives the same table, in training and in prediction."""

import gzip
import io
import random
import sys

import numpy as np
import pandas as pd
import pytest

from tlc.data import delimited, reader
from tlc.data.data_file import DataFile
from tlc.data.dataset_builder import read_dataset
from tlc.data.row_encoding import encode_rows
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.model.reader import load_model
from tlc.support.errors import InputError

CLEAN = """\
width,mass,colour,class
3,1250.5,grün,small
12,-0.25,dark red,large
7,,blue,small
0,98000.125,,large
"""
FEATURES = (
    NumberFeature("width", 0, 12, integer=True),
    NumberFeature("mass", -0.25, 98000.125, missing=True),
    CategoryFeature("colour", ("blue", "dark red", "grün"), missing=True, unknown=True),
)
ROWS = [[3, 1250.5, 2], [12, -0.25, 1], [7, np.nan, 0], [0, 98000.125, np.nan]]
R_TABLE = """\
"width"|"mass"|"colour"|"class"
"1"|3|1250.5|"grün"|"small"
"2"|12|-0.25|"dark red"|"large"
"3"|7|NA|"blue"|"small"
"4"|0|98000.125|NA|"large"
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def map_lines(transform):
    return "".join(transform(line) + "\n" for line in CLEAN.splitlines())


def map_fields(transform, delimiter=","):
    return map_lines(lambda line: delimiter.join(map(transform, line.split(","))))


def make_frame():
    return pd.read_csv(io.StringIO(CLEAN))


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": map_fields(lambda field: f'"{field}"').replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": map_fields(lambda field: f'"{field}"' if " " in field else field or "NA", "  "),
    "delimiter line": "sep=;\n" + SEMICOLONS,
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"').replace("98000.125", '"98,000.125"'),
    "thousands points": SEMICOLONS.replace("1250", "1.250").replace("98000", "98.000"),
    "thousands spaces": SEMICOLONS.replace("1250", "1\u00a0250").replace("98000", "98\u202f000"),
    "signs and exponents": CLEAN.replace("-0.25", "\u22122.5E-1").replace("3,", "+3.0,"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + map_lines(lambda line: line + "\n  \n,,,"),
    "title": "Parts, March\n\n" + CLEAN,
    "padded title": "Parts;;;\nExported;2024;;\n;;;\n" + SEMICOLONS,
    "title with commas over semicolons": "Parts, bolts, nuts\n" + SEMICOLONS,
    "comments": "# made by a, b, c, d\n# at 12:00\n" + CLEAN + "# end\n",
    "numpy header": "# " + CLEAN,
    "group names": "size,,look,answer\n" + CLEAN,
    "two files joined": CLEAN.replace("7,", CLEAN.splitlines()[0] + "\n7,"),
    "joined with their marks": "\ufeff" + CLEAN.replace("7,", "\ufeff" + CLEAN.splitlines()[0] + "\n7,") + "\x1a",
    "two byte-order marks": ("\ufeff" + CLEAN).encode("utf-8-sig"),
    "a long comment": "# " + "very " * 30_000 + "long\n" + CLEAN,
    "row names from R": R_TABLE.replace("|", ","),
    "row names from R, with spaces": R_TABLE.replace("|", " "),
    "stray spaces": map_fields(lambda field: f" {field} "),
    "space before quotes": map_fields(lambda field: f'"{field}"', ", "),
    "trailing separator": map_lines(lambda line: line + ","),
    "trailing delimiter below the header": map_lines(lambda line: line + "," * (not line.startswith("w"))),
    "gzip": gzip.compress(SEMICOLONS.encode("utf-16")),
    "pandas index": make_frame().to_csv(),
    "pandas index saved twice": pd.read_csv(io.StringIO(make_frame().to_csv())).to_csv(),
    "parquet": make_frame().to_parquet(),
    "parquet with types": make_frame().astype({"width": "uint8", "mass": "Float64", "colour": "category"}).to_parquet(),
    "parquet with an index": make_frame().set_axis([9, 4, 1, 7]).to_parquet(),
} | {
    f"missing as {word}": map_fields(lambda field, word=word: field or word)
    for word in ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "?")
}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def read_numbers(path, *names, missing=False):
    return encode_rows([NumberFeature(name, -1e300, 1e300, missing=missing) for name in names], path)


@pytest.mark.parametrize("variant", VARIANTS)
def test_training_reads_same_table(save, variant):
    dataset, _ = read_dataset(save(VARIANTS[variant]))
    assert (dataset.features, dataset.classes, dataset.label) == (FEATURES, ("large", "small"), "class")
    assert dataset.labels.tolist() == [1, 0, 1, 0]
    np.testing.assert_array_equal(dataset.rows, ROWS)


@pytest.mark.parametrize("variant", VARIANTS)
def test_prediction_reads_same_table(save, variant):
    np.testing.assert_array_equal(encode_rows(FEATURES, save(VARIANTS[variant])), ROWS)


@pytest.mark.parametrize("variant", ["clean", "gzip", "parquet"])
def test_standard_input_is_read(monkeypatch, variant):
    content = VARIANTS[variant] if isinstance(VARIANTS[variant], bytes) else VARIANTS[variant].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    np.testing.assert_array_equal(read_dataset("-")[0].rows, ROWS)


def test_names_and_categories_match_across_spellings(save):
    features = [CategoryFeature("Petal Colour", ("blue", "dark red")), NumberFeature("sepal_width", 0, 9)]
    assert encode_rows(features, save("Petal.Colour,sepal-width\ndark\u00a0red,3\n")).tolist() == [[1, 3]]
    with pytest.raises(InputError, match="no column named 'x15'"):
        read_numbers(save("x1.5,y\n1,2\n"), "x15")


@pytest.mark.parametrize(("encoding", "words"), [("cp1251", ["да", "нет"]), ("gb18030", ["否", "是"])])
@pytest.mark.slow
def test_another_code_page_is_never_garbled_silently(cli, save, encoding, words):
    path = save(("kind,class\n" + f"{words[0]},a\n{words[1]},b\n" * 3).encode(encoding))
    assert "--encoding" in cli("train", path).err
    assert "note" not in cli("train", path, "--encoding", encoding).err
    assert load_model("model.json").features[0].categories == tuple(words)
    assert "--encoding" in cli("predict", "model.json", path, status=2).err
    assert cli("predict", "model.json", path, "--encoding", encoding).out == "class\n" + "a\nb\n" * 3
    assert "--encoding" in cli("predict", "model.json", path, "--encoding", "utf-8", status=2).err


def test_numbers_are_correctly_rounded(save):
    generator = random.Random(0)
    texts = [
        f"{generator.getrandbits(generator.randint(1, 90))}.{generator.getrandbits(40)}e{generator.randint(-60, 60)}"
        for _ in range(5000)
    ]
    texts += ["9007199254740993", "9007199254740993.0000000001", "2.2250738585072011e-308", "0.3", "5e-324"]
    for mark in ".,":
        path = save("x;y\n" + "".join(f"{text.replace('.', mark)};0\n" for text in texts))
        assert read_numbers(path, "x").ravel().tolist() == list(map(float, texts))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1,250;1\n3,500;2\n", [1.25, 3.5]),
        ("x;y\n1.250;1\n3.500;2\n", [1.25, 3.5]),
        ("x;y\n1.250;1,5\n999;2\n", [1250, 999]),
        ("x;y\n1.250;1.5\n999;2\n", [1.25, 999]),
        ('x,y\n"1,250",1.5\n999,2\n', [1250, 999]),
        ('x,y\n"1,250",1\n"1,000,000",2\n', [1250, 1e6]),
        ('x,y,list\n1.250,0.5,"1,2"\n', [1.25]),
        ("x\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
    ],
)
def test_decimal_mark_is_detected(save, text, expected):
    assert read_numbers(save(text), "x").ravel().tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n999,a\n"1,250",b\n', r"row 2 \(line 3\), column 'x': '1,250' may hold a decimal mark or a thousands"),
        ("x;y\n999;a\n1.250;b\n", r"row 2 \(line 3\), column 'x': '1.250' may hold a decimal mark or a thousands"),
        ('Title\n\nx,y\n1,"a\nb"\n\n2.5,c\n3o,d\n', r"row 3 \(line 8\), column 'x': '3o' is not a number"),
        ("x,y\n1,a\n2\n3,b\n", "line 3 has 1 field, but the header has 2; it ends before column 'y'"),
        ("x,y\n1,a\n2,5,b\n3,b\n", "line 3 has 3 fields, but the header has 2"),
        ('x,y\n1,"a\n2,b\n3,c\n', "line 2: a quote seems to be left open"),
        ('x,y\n1,"a\n2,b\n3,"c\n', "line 2: a quote seems to be left open"),
        ("x,y\n1,5,a\n2,5,b\n3,5,b\n", "line 2 has 3 fields, but the header has 2"),
        ("x,x,y\n1,2,a\n", "columns 1 and 2 are both named 'x'"),
        ("", "the file is empty"),
        (gzip.compress(b"x,y\n1,a\n" * 99)[:-12], "ended before"),
        (make_frame().to_parquet()[:-20], "Parquet"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", "not a zip file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_error_names_its_location(save, content, message):
    path = save(content)
    for read in (read_dataset, lambda path: read_numbers(path, "x")):
        with pytest.raises(InputError, match=message) as caught:
            read(path)
        assert str(caught.value).count(str(path)) == 1


@pytest.mark.parametrize(
    ("text", "first_row", "row_count"),
    [
        ("5.1,3.5,a\n4.9,3.0,a\n7.0,3.2,b\n", ["5.1", "3.5", "a"], 3),
        ("2,8,3,T\n5,1,3,I\n", ["2", "8", "3", "T"], 2),
        ("p,x,s\ne,x,y\np,b,s\n", ["p", "x", "s"], 3),
        ("yes,a\nno,b\n" * 3, ["yes", "a"], 6),
        ("red,many,a\nred,2,b\nblue,many,a\nblue,4,b\nred,4,a\n", ["red", "many", "a"], 5),
        ("?,?,a\n1,2,a\n3,4,b\n", ["?", "?", "a"], 3),
        (",,,,a\n" + "1,7,3,4,a\n3,4,9,1,b\n" * 2, ["", "", "", "", "a"], 5),
        ("4,1,a,\n2,5,a,\n3,1,b,\n", ["4", "1", "a"], 3),
        ("1,5;2,5;a\n3,5;0,5;a\n", ["1,5", "2,5", "a"], 2),
        ("  7   1.5\t\t1 \n 12  0.25\t1\n  3   8 2\n", ["7", "1.5", "1"], 3),
        ("|1x3 Validator\n25, Private, <=50K.\n38, ?, <=50K.\n28, Private, >50K.\n\n", ["25", "Private", "<=50K"], 3),
        ("# logged today\n# 9 9 9\n4 1 0\n# 8 8\n2 5 0\n", ["4", "1", "0"], 2),
        ("0x1f,0x03,a\n0x20,0x04,a\n", ["0x1f", "0x03", "a"], 2),
    ],
)
def test_headerless_file_is_detected(save, text, first_row, row_count):
    batch = reader.read_table(save(text))
    assert (list(batch.names), batch.size) == ([f"x{column}" for column in range(len(first_row))], row_count)
    assert [batch.encode_strings(column).distinct[0].strip() for column in range(len(first_row))] == first_row


@pytest.mark.parametrize("text", ["0,1\n1,1\n0,0\n", "1.5,2.5,c\n3,4,a\n5,6,a\n", "a,u\na,v\nb,w\nb,v\n"])
def test_option_resolves_ambiguous_first_row(save, text):
    with pytest.raises(InputError, match="`header_line=1`, or `header_line=0`"):
        reader.read_table(path := save(text))
    with_header, without_header = (reader.read_table(DataFile(path, header_line=line)) for line in (1, 0))
    assert with_header.names == text.split()[0].split(",")
    assert (with_header.size, without_header.size) == (text.count("\n") - 1, text.count("\n"))


@pytest.mark.parametrize("comments", ["# logged by rig\n", "# logged by rig 7\n", "#logged by the rig\n", "# a\n# "])
def test_comment_is_not_header(save, comments):
    assert reader.read_table(save(comments + "a b c label\n1 7 3 0\n4 2 6 1\n")).names == ["a", "b", "c", "label"]


@pytest.mark.parametrize("comment", ["# logged by rig", "# source: bench two"])
def test_comment_that_may_be_header_needs_option(save, comment):
    with pytest.raises(InputError, match=r"line 1 .* may hold column names or a comment; give `header_line=1`"):
        reader.read_table(path := save(f"{comment}\n7 3 0\n2 6 1\n"))
    with_header, without_header = (reader.read_table(DataFile(path, header_line=line)) for line in (1, 0))
    assert (with_header.names, without_header.names) == (comment.split()[1:], ["x0", "x1", "x2"])
    assert with_header.size == without_header.size == 2


@pytest.mark.parametrize("names", ["a b c", "width mass kind", "bx by label"])
def test_numpy_header_is_read_with_note(save, names):
    batch = reader.read_table(save(f"# {names}\n7 3 0\n2 6 1\n"))
    assert (batch.names, batch.size) == (names.split(), 2)
    assert "the comment on line 1 names the columns" in batch.notes[0]


def test_delimiter_option_overrides_detection(save):
    assert reader.read_table(DataFile(save("a:b,c\n1:2,5\n"), delimiter=":")).names == ["a", "b,c"]


@pytest.mark.parametrize(
    ("values", "bases", "expected"),
    [
        ("0x1f3a -0XFF 0b101 12 ? 0xdead_beef", {}, [0x1F3A, -255, 5, 12, np.nan, 0xDEADBEEF]),
        ("00101101 ? 11111111", {None: 2}, [45, np.nan, 255]),
        ("00101101 11111111", {None: 10}, [101101, 11111111]),
        ("00ff 1e10 0012", {None: 16}, [255, 0x1E10, 0x12]),
        ("1 10 111", {"x": 2}, [1, 2, 7]),
        ("10 11 10", {None: 2}, [10, 11, 10]),
        ("01 10 12", {}, [1, 10, 12]),
    ],
)
def test_number_base_option_is_applied(save, values, bases, expected):
    path = save("x,y\n" + "".join(f"{value},10\n" for value in values.split()))
    rows = read_numbers(DataFile(path, number_base=bases), "x", "y", missing=True)
    np.testing.assert_array_equal(rows, [[value, 10] for value in expected])


def test_zero_padded_bits_need_base(cli, save):
    path = save("word,class\n" + "".join(f"{word:08b},{word > 99}\n" for word in range(0, 256, 5)))
    assert "--number-base 2" in cli("train", path, status=2).err
    assert "no column named 'bits'" in cli("train", path, "--number-base", "bits=2", status=2).err
    assert read_dataset(DataFile(path, number_base={None: 2}))[0].rows.max() == 255


@pytest.mark.parametrize("header", ["0,1,2", "400.5,410,class"])
def test_names_may_be_numbers(save, header):
    dataset, _ = read_dataset(save(f"{header}\n3,1,2\n5,0,1\n"))
    assert [feature.name for feature in dataset.features] == header.split(",")[:2]


def test_metadata_above_narrow_table_is_skipped(save):
    dataset, _ = read_dataset(save("Source,lab\nBatch,17\n\nx,class\n1,a\n2,b\n3,a\n4,b\n"))
    assert (dataset.label, dataset.rows.ravel().tolist()) == ("class", [1, 2, 3, 4])


WORDS = "".join(f"{'xy'[row % 2]},{'pqr'[row % 3]},{'ep'[row % 5 > 1]}\n" for row in range(30))


@pytest.mark.parametrize(
    "top",
    [
        "Mushrooms, edible or not, 2024\n\ncap,gill,class\n",
        "Mushrooms, 2024\ncap,gill,class\n",
        "Mushrooms, 2024,\nPicked, dried, sorted\n,,\ncap,gill,class\n",
        "cap,gill,class\n\n",
    ],
)
def test_title_above_string_table_is_skipped(save, top):
    dataset, _ = read_dataset(save(top + WORDS))
    assert (dataset.label, dataset.classes, len(dataset.labels)) == ("class", ("e", "p"), 30)


@pytest.mark.parametrize("text", ["A, B, C\ncap,gill,class\n" + WORDS, "A, B\n\ncap,class\nx,e\ny,p\n"])
def test_title_that_may_be_header_is_refused(save, text):
    with pytest.raises(InputError, match=r"either line 1 or line [23] may be the header; give `header_line`"):
        read_dataset(save(text))


def test_title_above_sparse_table_is_skipped(save):
    dataset, _ = read_dataset(save("Parts,\nx,class\n1,a\n,b\n,a\n,b\n"))
    assert (dataset.label, dataset.labels.tolist()) == ("class", [0, 1, 0, 1])


def test_all_missing_row_is_kept_if_model_allows_it(save):
    np.testing.assert_array_equal(read_numbers(save("x,y\n,\n\n1,2\n"), "x", "y", missing=True), [[np.nan] * 2, [1, 2]])
    np.testing.assert_array_equal(read_numbers(save('x\n""\n\n1\n'), "x", missing=True), [[np.nan], [1]])


def test_blocks_join_without_loss(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 64)
    monkeypatch.setattr(reader, "HEAD_BYTES", 64)
    text = "x,class\n" + "".join(f'{row},"a\n{row % 3}"\n' + "\n" * (row % 7 == 0) for row in range(200)) + "200,é\n"
    dataset, _ = read_dataset(save(text))
    assert dataset.rows.ravel().tolist() == list(range(201))
    assert dataset.classes == ("a\n0", "a\n1", "a\n2", "é")
    with pytest.raises(InputError, match=rf"row 202 \(line {text.count(chr(10)) + 1}\), column 'x'"):
        read_numbers(save(text + "oops,a\n"), "x")


@pytest.mark.slow
def test_mutated_file_gives_table_or_input_error(save):
    generator = random.Random(0)
    pieces = [*',,;\t\n\n"# .-01é\0\r', "NA", "1,5", "x", "1e999", "sep=;\n", "\ufeff"]
    success_count = 0
    for _ in range(600):
        text = list(generator.choice([CLEAN, SEMICOLONS, "x\n1\n", ""]))
        for _ in range(generator.randint(1, 6)):
            start = generator.randint(0, len(text))
            text[start : start + generator.randint(0, 3)] = [generator.choice(pieces)]
        try:
            dataset, _ = read_dataset(save("".join(text)))
        except InputError:
            continue
        success_count += 1
        assert dataset.rows.shape == (len(dataset.labels), len(dataset.features))
    assert success_count > 20
