"""Every file format gives the same rows, and an ambiguous, damaged or oversized file gives an error."""

import bz2
import gzip
import io
import lzma
import random
import sys
import zipfile
from compression import zstd
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import tlc
from tlc.data import delimited, reader
from tlc.data.data_file import DataFile
from tlc.data.row_encoding import encode_rows
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support import limits
from tlc.support.errors import InputError

MATRIX, LABELS = np.array([[7, 0.5, 0], [0, -2.25, 3], [4, 0, 3], [7, 1e-3, 0]]), np.array([1, 0, 0, 1])
FRAME = pd.DataFrame(MATRIX, columns=["x0", "x1", "x2"]).assign(label=LABELS)
CSV = FRAME.to_csv(index=False).encode()
ARFF_HEADER = "% note\n@RELATION my parts\n" + "".join(f"@ATTRIBUTE\tx{i} integer\n" for i in range(3))
ARFF_HEADER += "@attribute label {0, 1}\n@data\n"


def serialise(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def make_zip(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def make_hdf5(arrays):
    with h5py.File(stream := io.BytesIO(), "w") as root:
        root.update(arrays)
    return stream.getvalue()


def make_workbook(sheets):
    with pd.ExcelWriter(stream := io.BytesIO(), engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return stream.getvalue()


FILES = {
    "no header": CSV.partition(b"\n")[2],
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": zstd.compress(CSV),
    "zip": make_zip({"data/": b"", "data/rows.csv": CSV, "__MACOSX/._rows.csv": b"\0"}),
    "gzip in zip": make_zip({"rows.gz": gzip.compress(CSV)}),
    "JSON Lines": FRAME.to_json(orient="records", lines=True).encode(),
    "ARFF": ARFF_HEADER.encode() + CSV.partition(b"\n")[2],
    "sparse ARFF": (ARFF_HEADER + "{0 7,1 .5,3 1}\n{1 -2.25,2 3}\n{0 4,2 3}\n{0 7,1 1e-3,3 1}\n").encode(),
    "libsvm from 0": serialise(lambda stream: dump_svmlight_file(MATRIX, LABELS, stream, comment="note")),
    "libsvm from 1": serialise(lambda stream: dump_svmlight_file(MATRIX, LABELS, stream, zero_based=False)),
    "xlsx": make_workbook({"unused": pd.DataFrame(), "rows": FRAME}),
    "npy": serialise(lambda stream: np.save(stream, FRAME.to_numpy().astype(">f8"))),
    "structured npy": serialise(lambda stream: np.save(stream, FRAME.to_records(index=False))),
    "npz": serialise(lambda stream: np.savez_compressed(stream, y=LABELS, X=MATRIX)),
    "HDF5": make_hdf5({"set/labels": LABELS[:, None], "set/samples": MATRIX, "version": 3}),
    "gzipped HDF5": gzip.compress(make_hdf5({name: FRAME[name].to_numpy() for name in FRAME})),
}


@pytest.fixture
def save(tmp_path):
    def write_file(content, **options):
        (tmp_path / "rows").write_bytes(content if isinstance(content, bytes) else content.encode())
        return DataFile(tmp_path / "rows", **options)

    return write_file


def read_matrix(file):
    batch = reader.read_table(file)
    return np.column_stack([batch.parse_numbers(column).values for column in range(len(batch.names))])


def read_features(file, *names, label=None):
    return encode_rows([NumberFeature(name, -99, 99) for name in names], file, label=label).tolist()


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_same_rows(save, monkeypatch, name):
    np.testing.assert_array_equal(read_matrix(file := save(FILES[name])), FRAME)
    assert sorted(reader.read_table(file).encode_strings(3).distinct) == ["0", "1"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert read_features("-", "x0", "x1", "x2") == MATRIX.tolist()


@pytest.mark.parametrize("name", FILES)
def test_damaged_file_gives_rows_or_input_error(save, name):
    generator, error_count = random.Random(0), 0
    for _ in range(30):
        content = bytearray(FILES[name])
        start = generator.randrange(len(content))
        content[start : start + generator.choice([1, 1, 9, len(content)])] = generator.randbytes(1)
        try:
            assert read_matrix(save(bytes(content))).size
        except InputError:
            error_count += 1
    assert error_count


def test_arff_attribute_types_are_read(save):
    header = "@relation r\n@attribute 'part name' string\n@attribute when date 'yyyy'\n@attribute c{'a b',d} % note\n"
    batch = reader.read_table(save(header + "@data\n'it\\'s, here',2020,'a b'\n% note\n?, 2021, d\n"))
    assert batch.names == ["part name", "when", "c"]
    strings = [batch.encode_strings(column).distinct for column in range(3)]
    assert strings == [["it's, here", ""], ["2020", "2021"], ["a b", "d"]]
    with pytest.raises(InputError, match="line 7"):
        reader.read_table(save(header + "@data\nx,2020,d\nx,2020\n"))


def test_json_lines_missing_values_are_recognised(save):
    text = '{"x": 1}\n{"x": NaN}\n\n{"x": "?"}\n{"x": null}\n{}\n{"x": 0.1}\n'
    np.testing.assert_array_equal(read_matrix(save(text)).ravel(), [1, *[np.nan] * 4, 0.1])
    for prefix in ("// note\n", "["):
        with pytest.raises(InputError, match="line 1 is not one JSON object"):
            reader.read_table(save(prefix + text))


def test_libsvm_file_that_omits_features_needs_its_first_index(save):
    with pytest.raises(InputError, match="`first_index=0`"):
        read_features(save("+1 1:5\n"), "x0", "x1", "x2")
    assert read_features(save("+1 1:5\n", first_index=0), "x0", "x1", "x2") == [[0, 5, 0]]
    assert read_features(save("+1 1:5\n", first_index=1), "x0", "x1", "x2") == [[5, 0, 0]]


@pytest.mark.parametrize(
    ("content", "members"),
    [
        (make_zip({"notes": b"text", "rows": CSV}), ("rows",)),
        (make_workbook({"other": FRAME[:1], "rows": FRAME}), ("rows",)),
        (make_hdf5({"x_test": MATRIX[:2], "x": MATRIX, "y": LABELS}), ("x", "y")),
    ],
    ids=["zip", "xlsx", "HDF5"],
)
def test_container_of_several_tables_needs_member(save, content, members):
    for invalid_members in ((), ("absent",)):
        with pytest.raises(InputError, match="`members`"):
            reader.read_table(save(content, members=invalid_members))
    np.testing.assert_array_equal(read_matrix(save(content, members=members)), FRAME)


@pytest.mark.parametrize(("name", "module", "extra"), [("xlsx", "python_calamine", "excel"), ("HDF5", "h5py", "hdf5")])
def test_missing_library_names_its_extra(save, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"\[{extra}\]"):
        reader.read_table(save(FILES[name]))


def test_option_that_does_not_apply_is_refused(save):
    with pytest.raises(InputError, match="`delimiter` does not apply to an array file"):
        reader.read_table(save(FILES["npy"], delimiter=";"))


def test_pickled_array_is_refused(save):
    with pytest.raises(InputError, match="pickle"):
        reader.read_table(save(serialise(lambda stream: np.save(stream, np.array([[{}]])))))


def test_unnamed_columns_are_never_shifted(save):
    text = "9,5,8\n9,6,2\n"
    assert read_features(save(text), "x1", "x2", label="x0") == [[5, 8], [6, 2]]
    assert read_features(save(text), "x1", "x2", "x3", label="x0") == [[9, 5, 8], [9, 6, 2]]
    assert read_features(save(text, header_line=0), "a", "b", "c") == [[9, 5, 8], [9, 6, 2]]
    for names in (["x1", "x2"], ["a", "b", "c"]):
        with pytest.raises(InputError, match="no header names the features"):
            read_features(save(text), *names, label="class")


@pytest.mark.slow
def test_model_trained_without_header_predicts_without_one(cli):
    rows = [("ab"[value > 20], value, value * 7 % 5) for value in random.Random(0).choices(range(40), k=80)]
    Path("rows.data").write_text("".join(f"{label},{first},{second}\n" for label, first, second in rows))
    assert "--label x0" in cli("train", "rows.data", status=2).err
    cli("train", "rows.data", "--label", "x0")
    expected = [row[0] for row in rows]
    assert cli("predict", "model.json", "rows.data").out.split()[1:] == expected
    assert tlc.load("model.json").predict(tlc.DataFile("rows.data", header_line=0)).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "float64", "category"])
def test_parquet_float_categories_match(save, dtype):
    content = pd.DataFrame({"x": [2.0**40, 1e10, 0.1]}).astype(dtype).to_parquet()
    feature = CategoryFeature("x", ("0.1", "10000000000", "1099511627776"))
    assert encode_rows([feature], save(content)).ravel().tolist() == [2, 1, 0]


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd.compress, lambda data: make_zip({"a": data})])
def test_compression_ratio_limit_is_enforced(save, monkeypatch, compress):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 100_000)
    with pytest.raises(InputError, match="compression ratio is over tlc's limit of 200"):
        reader.read_table(save(compress(b"x,y\n" + b"1,a\n" * 100_000)))


@pytest.mark.parametrize("line", ["\n", ",\n", "# note\n", "x,y\n"])
def test_skipped_line_limit_is_enforced(save, monkeypatch, line):
    monkeypatch.setattr(delimited, "MAX_SKIPPED_LINES", 100)
    assert reader.read_table(save("x,y\n" + ("1,a\n" + line) * 200)).size == 200
    with pytest.raises(InputError, match="limit of 100"):
        reader.read_table(save("x,y\n" + "1,a\n" * 100 + line * 300))
