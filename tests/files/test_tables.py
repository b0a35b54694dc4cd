"""Tables as people save them give the same matrix as a clean one, or a message with the place."""

import datetime
import gzip
import sys
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from partwise.errors import InputError
from partwise.files import ReadWarning, read, read_table, read_text, write_matrix
from partwise.files.tables import body, delimited

pytestmark = pytest.mark.filterwarnings(
    "error::partwise.files.ReadWarning", "ignore:Text that is not UTF-8"
)

CLEAN = "sample,Na,Größe\n007,1.5,1200.5\nNA,2,\n1-Mar,0.25,3\n"
VALUES = [[1.5, 1200.5], [2, np.nan], [0.25, 3]]
ROWS, COLUMNS = ["007", "NA", "1-Mar"], ["Na", "Größe"]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=["cell by cell", "as a large file"])
def saved(request, tmp_path, monkeypatch):
    """Save text or bytes, to be read by either of the two paths."""
    if request.param == "as a large file":
        monkeypatch.setattr(delimited, "LARGE", 8)

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def assert_clean(matrix):
    assert_array_equal(matrix.values, VALUES)
    assert (matrix.row_labels, matrix.column_labels) == (ROWS, COLUMNS)


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "sample Na  Größe\n 007 1.5 1200.5\n  NA   2     NA\n1-Mar .25\t3\n",
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "quoted decimal commas": 'sample,Na,Größe\n007,"1,5","1200,5"\nNA,2,\n1-Mar,"0,25",3\n',
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "full-width digits": CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "title": "Survey of 2020\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "long title": "Survey, north, spring, second, visit\n" + CLEAN,
    "comments": "# made on Monday\n# by hand\n" + CLEAN + "# the end\n",
    "header in a comment": "# " + CLEAN,
    "group names": "About,Values,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\nNA", "\n\n  \n,,\nNA") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("e,\n", "e\n"),
    "margin": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "R": '"Na" "Größe"\n"007" 1.5 1200.5\n"NA" 2 NA\n"1-Mar" 0.25 3\n',
    "R with tabs": CLEAN.removeprefix("sample,").replace(",", "\t"),
    "labels last": "Na,Größe,sample\n1.5,1200.5,007\n2,,NA\n0.25,3,1-Mar\n",
    **{gap: CLEAN.replace("2,\n", f"2,{gap}\n") for gap in ("NA", "#N/A", "nan", "n/a", "NULL")},
}


@pytest.mark.parametrize("form", SAME)
def test_every_usual_form_gives_the_same_matrix(saved, form):
    assert_clean(read(saved(SAME[form])))


@pytest.mark.parametrize("name", ["TABLE.CSV.GZ", "table.gz"])
def test_compressed(saved, name):
    assert_clean(read(saved(gzip.compress(CLEAN.encode()), name)))


def test_compression_that_the_name_hides(saved):
    with pytest.raises(InputError, match="compressed with gzip"):
        read(saved(gzip.compress(CLEAN.encode())))


def test_a_zip_of_one_file(saved, tmp_path):
    path = tmp_path / "table.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(saved(CLEAN), "data/table.csv")
        archive.writestr("__MACOSX/._table.csv", "")
    assert_clean(read(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(InputError, match="holds 2 files"):
        read(path)


def test_control_codes_do_not_make_text_binary(saved):
    assert read_text(saved("\x1b[1mbold\x1b[0m _\bx")) == "\x1b[1mbold\x1b[0m _\bx"


def test_text_that_is_named_as_a_spreadsheet(saved):
    assert_clean(read(saved(SAME["tabs"], "export.xls")))


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("서울", "cp949"), ("Łódź", "utf-8"), ("цена", "utf-8"), ("Maë Môvü-Riçlôvä", "utf-8")],
)
def test_labels_in_other_scripts(saved, label, encoding):
    assert read(saved(f"s,a\n{label},1\nb,2\n".encode(encoding))).row_labels == [label, "b"]


@pytest.mark.parametrize("rows", [2, 500])
@pytest.mark.parametrize("name", ["T (°C)", "Zn µg", "µg/m³", "°C µg", "é", "Å", "m² ±"])
def test_a_lone_western_sign_is_not_taken_for_another_script(saved, name, rows):
    text = f"site,{name},Cu\n" + "".join(f"S{row},{row / 7:.3f},2\n" for row in range(rows))
    assert read(saved(text.encode("cp1252"))).column_labels == [name, "Cu"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("똠방각하는 오늘 아침 서울에서 친구를 만나 함께 밥을 먹었습니다.", "cp949"),
        ("今日は天気がとても良いので、友達と一緒に公園へ散歩に行きました。", "cp932"),
        ("今天的天气很好所以我们一起去了公园，在那里看到了很多人。", "gb18030"),  # noqa: RUF001
        ("Wczoraj w Łodzi spadł śnieg i zamknięto główną drogę.", "cp1250"),
        ("Χθες στην Αθήνα έβρεξε πολύ.", "cp1253"),
        ("Samples were held at 25°C with 5 µg of zinc.", "cp1252"),
    ],
)
def test_prose_is_detected_among_more_code_pages(saved, text, encoding):
    assert read_text(saved(text.encode(encoding))) == text


def test_a_guess_at_a_code_page_is_named(saved):
    path = saved("s,a\nцена,1\nb,2\n".encode("cp1251"))  # noqa: RUF001
    with pytest.warns(ReadWarning, match="not UTF-8 was read as .*--encoding"):
        assert_array_equal(read(path).values, [[1], [2]])


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_utf8_that_first_shows_far_down(saved, line_end):
    text = "s,a\n" + f"{'x' * 300},1\n" * 1000 + "Köln,2\n"
    assert read(saved(text.replace("\n", line_end))).row_labels[-1] == "Köln"


@pytest.mark.parametrize("header", ["From;To;Weight\n", ""])
def test_one_column_of_decimal_commas_does_not_make_the_comma_a_separator(saved, header):
    table = read_table(saved(header + "a;b;2,5\na;c;0,5\nb;c;1,5\n"))
    assert (table.text(1), table.numbers(2).tolist()) == (["b", "c", "c"], [2.5, 0.5, 1.5])


def test_semicolons_in_every_label_do_not_make_them_a_separator(saved):
    matrix = read(saved("taxon,a,b\nBacteria;Bacillota;x,1,5\nBacteria;Bacteroidota;y,3,4\n"))
    assert_array_equal(matrix.values, [[1, 5], [3, 4]])


def test_a_given_encoding_is_used_and_a_wrong_one_named(saved):
    path = saved("s,a\nŁódź,1\nb,2\n".encode("cp1250"))
    assert read(path, encoding="cp1250").row_labels[0] == "Łódź"
    for wrong in ("utf-8", "no-such"):
        with pytest.raises(InputError, match=wrong):
            read_text(path, encoding=wrong)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN + "Total,3.75,1203.5\n", "sum of the others"),
        (CLEAN + "Mean,1.25,\n", "mean of the others"),
        (CLEAN.replace("\n007", "\n,mg/l,cm\n007"), "line 2 was taken for units"),
        (CLEAN.replace("\n", ",seen\n"), "left out: 'seen'"),
        ("Samples,3,\n" + CLEAN, "line 1 is above the table"),
    ],
)
def test_what_is_left_out_is_said(saved, text, said):
    with pytest.warns(ReadWarning, match=said):
        assert_clean(read(saved(text)))


def test_a_sample_called_total_is_kept(saved):
    with pytest.warns(ReadWarning, match="not the sum .* kept"):
        assert read(saved(CLEAN + "Total,9,9\n")).row_labels[-1] == "Total"


def test_a_total_that_takes_in_a_header_of_numbers(saved):
    with pytest.warns(ReadWarning, match="is the sum"):
        matrix = read(saved("sample,400,410\nx,1,2\ny,3,4\nTotal,404,416\n"))
    assert_array_equal(matrix.values, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "rows", "columns", "shape"),
    [
        ("1,2,3\n4,5,6\n7,8,9\n", None, None, (3, 3)),
        ("1.5\n2\n3\n", None, None, (3, 1)),
        ("1,2,3\n", None, None, (1, 3)),
        ("a,b\n1,2\n3,4\n", None, ["a", "b"], (2, 2)),
        ("x,1,2\ny,3,4\n", ["x", "y"], None, (2, 2)),
        ("id,a,b\n7,1,2\n9,3,4\n", ["7", "9"], ["a", "b"], (2, 2)),
        ("index,a\n1.33,2\n1.5,4\n1.4,1\n", None, ["index", "a"], (3, 2)),
        (",0,1\n0,5,2\n1,3,4\n", ["0", "1"], ["0", "1"], (2, 2)),
        ("sample,400,410\nx,5,2\ny,3,4\n", ["x", "y"], ["400", "410"], (2, 2)),
        ("nm,400,410\n1.5,5,2\n3,3,4\n", ["1.5", "3"], ["400", "410"], (2, 2)),
        (",0.2,0.3\n0.2,,0.4\n0.3,0.4,\n", None, None, (3, 3)),
        ("k;p,1,2\nk;q,3,4\n", ["k;p", "k;q"], None, (2, 2)),
        ("s n\ta b\nx 1\t2\nx 2\t3\n", ["x 1", "x 2"], ["a b"], (2, 1)),
        ("site,day,a,b\nx,Mon,1,2\nx,Tue,3,4\n", ["x Mon", "x Tue"], ["a", "b"], (2, 2)),
        ("h,a,b,c\nx,,,\ny,,,2\nz,1,,\n", ["x", "y", "z"], ["a", "b", "c"], (3, 3)),
        ("a,b\n1,2\nNA,NA\n3,4\n", None, ["a", "b"], (3, 2)),
        ('s,a\n5" disk,1\n"x\ny",2\n', ['5" disk', "x\ny"], ["a"], (2, 1)),
    ],
)
def test_headers_and_labels_are_recognised(saved, text, rows, columns, shape):
    matrix = read(saved(text))
    assert (matrix.row_labels, matrix.column_labels, matrix.values.shape) == (rows, columns, shape)


def test_a_bare_header_of_numbers_is_announced_and_can_be_overruled(saved):
    path = saved(pd.DataFrame(np.random.default_rng(0).random((4, 3))).to_csv(index=False))
    with pytest.warns(ReadWarning, match="--no-header"):
        assert read(path).column_labels == ["0", "1", "2"]
    assert read(path, header=False).values.shape == (5, 3)


def test_options_overrule_detection(saved):
    matrix = read(
        saved("1,2,3\n4,-999,6\n7,8,n.d.\n"), header=True, labels=1, missing=[-999, "n.d."]
    )
    assert_array_equal(matrix.values, [[np.nan, 6], [8, np.nan]])
    assert (matrix.row_labels, matrix.column_labels) == (["4", "7"], ["2", "3"])
    turned = read(saved(CLEAN), transpose=True)
    assert_array_equal(turned.values.T, VALUES)
    assert (turned.row_labels, turned.column_labels) == (COLUMNS, ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "1.2.3"), r"line 4, column 2 \(Na\): '1.2.3' is not a number"),
        ("1.2.3,2\n3,4\n5,6\n", "line 1, column 1: '1.2.3'"),
        ("1,2.2.\n3,4\n5,6\n", "line 1, column 2: '2.2.'"),
        ("a,b\n1.2.3,2\n3,4\n", r"line 2, column 1 \(a\)"),
        ("s,a,b\nx,1,12%\ny,2,13%\n", "'12%' is not a number"),
        ("s,a,b\nx,n.d.,n.d.\ny,2,1\nz,3,4\n", "line 2, column 2 .*--missing"),
        ("a\tb\n1.5\t2.5\n3,5\t4\n", "line 3, column 1 .*'3,5' .*decimal mark is '.'"),
        ("a\tb\n1,234\t2\n3\t4\n", "'1,234' may have .*--decimal"),
        ("a\tb\n10.331\t2\n3\t4\n", "'10.331' may have .*--decimal"),
        ("a;b\n1.234;2\n3;4\n", "'1.234' may have .*--decimal"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 fields"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3 fields"),
        ('s,a\n"x,1\ny,2\nz,3\n', "line 2.*never closed"),
        ("a,b\n", "no rows of data"),
        ("a,b\nx,y\n", "no column of numbers"),
        ("\n \n", "is empty"),
        ("", "is empty"),
    ],
)
def test_faults_are_named_with_their_place(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


@pytest.mark.parametrize(("decimal", "value"), [(".", 1234), (",", 1.234)])
def test_the_decimal_option_settles_an_ambiguous_number(saved, decimal, value):
    assert read(saved("a\tb\n1,234\t2\n3\t4\n"), decimal=decimal).values[0, 0] == value


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        ("NA,1,NA\n", [1, np.nan]),
        ("NA,1,#N/A\n\n", [1, np.nan]),
        ("NA,1,\n\n", [1, np.nan]),
        ("NA, 1 ,2\n", [1, 2]),
        ("NA,1,1.2.3\n", "line 1002, column 3"),
        ("NA,1\n", "line 1002 has 2 fields"),
        ("NA,1,2,3\n", "line 1002 has 4 fields"),
    ],
)
def test_a_surprise_far_below_the_top(saved, last, outcome):
    path = saved("s,a,b\n" + '"x,y",0.5,2\n' * 1000 + last)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            read(path)
    else:
        matrix = read(path)
        assert_array_equal(matrix.values, [[0.5, 2]] * 1000 + [outcome])
        assert matrix.row_labels[-2:] == ["x,y", "NA"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.translate(str.maketrans(",.", ";,")).encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(",", "\t").replace("NA", "").encode(),
        lambda text: text.replace(",", "   ").replace("\r\n", " \n  ").strip().encode(),
        lambda text: "".join(f",{line},\n" for line in text.splitlines()).encode(),
    ],
)
def test_a_large_regular_file_is_not_read_cell_by_cell(tmp_path, monkeypatch, save):
    frame = pd.DataFrame(np.random.default_rng(0).random((8000, 10))).add_prefix("c")
    frame[frame < 0.1] = np.nan
    text = frame.to_csv(lineterminator="\r\n", na_rep="NA", index_label="id")
    (tmp_path / "large [1].csv").write_bytes(save(text))
    monkeypatch.delattr(delimited, "table_to_matrix")
    monkeypatch.delattr(body.Body, "_cell_by_cell")
    assert_array_equal(read(tmp_path / "large [1].csv").values, frame)


def test_a_column_that_starts_far_below_the_top(saved):
    values = read(saved(",0.5,2,7\n" * 1000 + "3,4,5,1\n")).values
    assert_array_equal(values[-2:], [[np.nan, 0.5, 2, 7], [3, 4, 5, 1]])


def test_a_thousands_point_far_below_the_top(saved):
    assert read(saved("s;a;b\n" + "x.y;0,5;2\n" * 1000 + "z;1.200;3\n")).values[-1, 0] == 1200
    with pytest.raises(InputError, match=r"line 1002.*'1.200' may have"):
        read(saved("s;a;b\n" + "x.y;5;2\n" * 1000 + "z;1.200;3\n"))


@pytest.mark.parametrize("rest", ["2.500\n3.125\t4.750", "2\n0.125\t4", "2\n3\t4000"])
def test_three_decimals_are_not_taken_for_thousands(saved, rest):
    assert read(saved(f"a\tb\n1.234\t{rest}\n")).values[0, 0] == 1.234


def test_long_table(saved):
    text = "cell,gene,count\nx,007,1\ny,b,0\nx,b,3\n"
    matrix = read(saved(text), long=True)
    assert_array_equal(matrix.values.toarray(), [[1, 3], [0, 0]])
    assert (matrix.values.nnz, matrix.row_labels, matrix.column_labels) == (
        3,
        ["x", "y"],
        ["007", "b"],
    )
    with pytest.warns(ReadWarning, match="row, column, value"):
        assert read(saved(text)).values.shape == (2, 2)
    with pytest.raises(InputError, match=r"line 5 repeats the entry \(y, b\) of line 3"):
        read(saved(text + "y,b,2\n"), long=True)


def test_a_long_table_names_a_slip_in_a_label_and_a_further_column(saved):
    with pytest.warns(ReadWarning, match="'North' and 'north\\.' were taken as different"):
        assert read(saved("s,m,v\nNorth,Zn,1\nnorth.,Cu,2\n"), long=True).values.shape == (2, 2)
    with pytest.warns(ReadWarning, match="left out: 'by'"):
        assert read(saved("s,m,v,by\nx,Zn,1,a\ny,Cu,2,b\n"), long=True).values.sum() == 3
    with pytest.raises(InputError, match="has 4 columns"):
        read(saved("s,m,v,w\nx,Zn,1,5\ny,Cu,2,6\n"), long=True)


def test_cells_as_typed(saved):
    table = read_table(
        saved('Ratings\nuser,Item,stars\n007,"a, b",4\n7,NA,\n\n007,c,oops\n8,c,1\n')
    )
    assert (table.names, len(table)) == (["user", "Item", "stars"], 4)
    assert table.text("item") == ["a, b", "NA", "c", "c"]
    codes, users = table.codes(0)
    assert (codes.tolist(), users) == ([0, 1, 0, 2], ["007", "7", "8"])
    assert table.is_numeric(2) and not table.is_numeric(1)
    assert_array_equal(table.numbers(2, missing="oops"), [4, np.nan, np.nan, 1])
    assert table.without_header().text(0)[:2] == ["user", "007"]
    with pytest.raises(InputError, match=r"line 6, column 3 \(stars\)"):
        table.numbers("stars")
    with pytest.raises(InputError, match="its columns are 'user', 'Item', 'stars'"):
        table.text("film")


@pytest.mark.parametrize(
    ("text", "last"),
    [
        (
            'id\ttext\n1\t"Hello," he said, "and\n2\tgoodbye\n',
            ['"Hello," he said, "and', "goodbye"],
        ),
        (
            'text\n"one, two"\nthree four five\nsix seven\n',
            ["one, two", "three four five", "six seven"],
        ),
        ("# Nodes: 3 Edges: 2\n1 2\n2 3\n", ["2", "3"]),
        ("from,to\nNew York,San Jose\nSan Jose,El Paso\n", ["San Jose", "El Paso"]),
    ],
)
def test_tables_of_text(saved, text, last):
    table = read_table(saved(text))
    assert table.text(table.width - 1) == last


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SHEET = [["sample", *COLUMNS], ["007", 1.5, 1200.5], ["NA", "2", "#N/A"], ["1-Mar", 0.25, 3]]


def test_the_sheet_with_the_data_is_found(tmp_path):
    data = [["Title"], [], *([None, *row] for row in SHEET)]
    assert_clean(read(workbook(tmp_path / "b.XLSX", empty=[], notes=[["Read me"]], data=data)))


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path / "b.xlsx", first=[[1, 2], [3, 4], [5, "1.2.3"]], second=SHEET)
    assert_clean(read(path, sheet="Second"))
    assert_clean(read(path, sheet=2))
    with pytest.raises(InputError, match="'first', 'second'"):
        read(path, sheet="third")
    with (
        pytest.warns(ReadWarning, match="--sheet"),
        pytest.raises(InputError, match="row 3, column 2"),
    ):
        read(path)


def test_a_spreadsheet_keeps_every_digit(tmp_path):
    rows = [
        ["Date", "a", "b"],
        [datetime.date(2020, 1, 2), 1 / 3, 1e-12],
        [datetime.time(9, 30), 2, 1.23456789e-7],
    ]
    matrix = read(workbook(tmp_path / "b.xlsx", data=rows))
    assert_array_equal(matrix.values, [[1 / 3, 1e-12], [2, 1.23456789e-7]])
    assert matrix.row_labels == ["2020-01-02", "09:30:00"]


def test_a_true_number_among_decimal_commas_is_not_taken_for_thousands(tmp_path):
    rows = [["s", "a", "b"], ["x", "1,5", "2,5"], ["y", 1.125, "3,5"]]
    with pytest.raises(InputError, match=r"'1\.125' may have"):
        read(workbook(tmp_path / "b.xlsx", data=rows))


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"])
def test_a_failed_formula_is_named_and_is_a_gap_only_on_request(tmp_path, error):
    rows = [[], *([None, *(error if cell == "#N/A" else cell for cell in row)] for row in SHEET)]
    path = workbook(tmp_path / "b.xlsx", data=rows)
    with pytest.raises(InputError, match=rf"row 4, .*\(Größe\): '{error[:-1]}"):
        read(path)
    assert_clean(read(path, missing=error))


def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(InputError, match=r"partwise\[excel\]"):
        read(workbook(tmp_path / "b.xlsx", data=SHEET))


def test_parquet(tmp_path):
    frame = pl.DataFrame({"Na": [1.5, 2, 0.25], "Größe": [1200.5, None, 3], "key": ROWS})
    frame.write_parquet(tmp_path / "plain.parquet")
    assert_clean(read(tmp_path / "plain.parquet"))
    assert read_table(tmp_path / "plain.parquet").text("key") == ROWS
    indexed = frame.with_columns(key=pl.Series([5, 3, 4]))
    indexed.write_parquet(
        tmp_path / "pandas.parquet", metadata={"pandas": '{"index_columns": ["key"]}'}
    )
    assert read(tmp_path / "pandas.parquet").row_labels == ["5", "3", "4"]
    times = [datetime.datetime(2020, 1, 2, hour) for hour in (0, 9, 10)]
    frame.with_columns(key=pl.Series(times)).write_parquet(tmp_path / "times.parquet")
    assert read(tmp_path / "times.parquet").row_labels[:2] == ["2020-01-02", "2020-01-02 09:00:00"]


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\n2\t3\nName\tDescription\t007\tNA\t1-Mar\nNa\t\t1.5\t2\t0.25\nGröße\t5\t1200.5\t\t3\n",
        "#1.3\t\t\t\n2\t3\t0\t1\nid\t007\tNA\t1-Mar\nage\t5\t6\t7\nNa\t1.5\t2\t.25\nGröße\t1200.5\tNA\t3\n",
    ],
)
def test_gct_has_samples_as_rows(saved, text):
    assert_clean(read(saved(text, "a.gct")))
    with pytest.raises(InputError, match="declares 2 rows of genes, and has 1"):
        read(saved(text[: text.index("Größe")], "a.gct"))


LABELS = st.text("=+-@'\",;<>a1é#", min_size=1, max_size=4).map(lambda text: text + "z")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(LABELS, min_size=1, max_size=4), st.lists(LABELS, min_size=1, max_size=4), st.data()
)
def test_written_matrices_read_back_exactly(tmp_path_factory, rows, columns, data):
    size = len(rows) * len(columns)
    numbers = st.lists(
        st.floats(allow_nan=False, allow_infinity=False), min_size=size, max_size=size
    )
    values = np.reshape(data.draw(numbers), (len(rows), len(columns)))
    path = tmp_path_factory.mktemp("written") / "W.csv"
    write_matrix(path, values, rows, columns, corner="sample")
    matrix = read(path)
    assert_array_equal(matrix.values, values)
    assert (matrix.row_labels, matrix.column_labels) == (rows, columns)
