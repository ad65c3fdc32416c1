import csv
import gzip
import io
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from topicdice.core.errors import InputError
from topicdice.io.readers import documents as documents_module
from topicdice.io.readers import streams
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.streams import read_word_list

SAMPLE = Path(__file__).parents[1] / "samples" / "reviews.csv"
with SAMPLE.open(encoding="utf-8", newline="") as sample_file:
    NAMES, *ROWS = csv.reader(sample_file)
IDS, TEXTS = [row[0] for row in ROWS], [row[4] for row in ROWS]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def format_csv(rows=(NAMES, *ROWS), **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def build_workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as excel_workbook:
        for name, rows in sheets.items():
            sheet = excel_workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def build_parquet():
    pl.DataFrame(RECORDS).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def file_writer(tmp_path):
    def write_file(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


def read_documents(source, **options):
    return DocumentReader(source, ReadOptions(**options)).read()


TITLE = [["Reviews of spring", "", "", "", ""], []]
LINES = "\n".join(map(json.dumps, RECORDS))
FILE_VARIANTS = {
    "semicolons.csv": format_csv(delimiter=";"),
    "bars.csv": format_csv(delimiter="|"),
    "tabs.tsv": format_csv(delimiter="\t"),
    "excel-unicode.txt": format_csv(delimiter="\t").encode("utf-16"),
    "utf-16-without-mark.csv": format_csv().encode("utf-16-le"),
    "marked.CSV": format_csv().encode("utf-8-sig"),
    "windows.csv": format_csv().encode("cp1252"),
    "old-mac.csv": format_csv(lineterminator="\n").replace("\n", "\r"),
    "all-quoted.csv": format_csv(quoting=csv.QUOTE_ALL),
    "hint.csv": "sep=;\n" + format_csv(delimiter=";"),
    "title.csv": format_csv([*TITLE, NAMES, *ROWS]),
    "bare-title.csv": "Reviews\nExported on Monday, at noon\n\n" + format_csv(),
    "comments.csv": "# Source: shop\n" + format_csv([["id", "b", "c", "d", "What did you think of it?"], *ROWS]),
    "details.csv": format_csv([["Description:", "Spring", "", "", ""], NAMES, *ROWS]),
    "blank-rows.csv": format_csv([NAMES, *ROWS[:3], [], [""] * 5, *ROWS[3:], [""] * 5, []]),
    "upper-case.csv": format_csv([[f" {name.upper()} " for name in NAMES], *ROWS]),
    "reversed.csv": format_csv([row[::-1] for row in (NAMES, *ROWS)]),
    "trailing-separator.csv": format_csv([[*row, ""] for row in (NAMES, *ROWS)]),
    "pandas-index.csv": pd.DataFrame(RECORDS).to_csv(),
    "packed.csv.gz": gzip.compress(format_csv().encode()),
    "lines.jsonl": LINES,
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "lines.json": LINES,
    "mixed-case.jsonl": LINES.replace('"review"', '"Review"', 3),
    "array.json": json.dumps(RECORDS),
    "array.jsonl": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"count": 10, "items": RECORDS}),
    "by-id.json": json.dumps({row[0]: row[4] for row in ROWS}),
    "columns.json": pd.DataFrame(RECORDS).to_json(),
    "split.json": pd.DataFrame(RECORDS).to_json(orient="split"),
    "nested.jsonl": "\n".join(json.dumps({"id": row[0], "post": {"body": row[4]}}) for row in ROWS),
    "book.xlsx": build_workbook(Data=[NAMES, *ROWS]),
    "cover.xlsx": build_workbook(Cover=[["Exported from the shop system"]], Data=[[], *TITLE, NAMES, *ROWS]),
    "table.parquet": build_parquet(),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variants_yield_equal_documents(file_writer, name):
    documents = read_documents(file_writer(name, FILE_VARIANTS[name]))
    assert (documents.ids, documents.texts) == (IDS, TEXTS)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, list])
def test_frames_and_records_yield_equal_documents_and_metadata(frame):
    documents = read_documents(frame([record | {"review": record["review"] or None} for record in RECORDS]))
    assert (documents.ids, documents.texts) == (IDS, TEXTS)
    assert list(documents.columns) == ["date", "stars", "shop"]
    assert documents.columns["shop"] == [row[3] for row in ROWS]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "电池很耐用，充电也快"),
        ("gb18030", "电池很耐用𠮷"),
        ("big5", "電池很耐用，充電也快"),
        ("cp1252", "très “bon”"),
    ],
)
def test_detects_encoding_after_long_ascii_prefix(file_writer, monkeypatch, encoding, text):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    assert read_documents(file_writer("a.txt", ("plain words\n" * 300 + text).encode(encoding))).texts[-1] == text


def test_nul_padding_is_not_detected_as_binary(file_writer):
    assert (
        read_documents(file_writer("a.txt", "电池很耐用，充电也快".encode("gbk") + b"\0" * 40))
        .texts[0]
        .startswith("电池很耐用")
    )


def test_explicit_encoding_overrides_detection_and_errors_report_the_line(file_writer):
    path = file_writer("a.txt", "fine\nświetna jakość\n".encode("cp1250"))
    assert read_documents(path, encoding="cp1250").texts[1] == "świetna jakość"
    with pytest.raises(InputError, match=r"Line 2 of .*a\.txt is not valid utf-8.*set encoding"):
        read_documents(path, encoding="utf8")
    with pytest.raises(InputError, match="not known"):
        read_documents(path, encoding="klingon")


def test_text_file_ids_are_line_numbers(file_writer):
    documents = read_documents(file_writer("a.txt", 'red fox\n\n"the", of\tthe\nblue fox\n\n\n'))
    assert documents.texts == ["red fox", "", '"the", of\tthe', "blue fox"]
    assert documents.ids == ["1", "2", "3", "4"]


def test_single_column_retains_commas_and_empty_texts(file_writer):
    path = file_writer("a.csv", 'Comment\nslow, noisy, and dear\n\nfine, thanks\n"two\nlines"\n""\n\n')
    assert read_documents(path).texts == ["slow, noisy, and dear", "", "fine, thanks", "two\nlines", ""]


def test_headerless_table_retains_first_row(file_writer):
    reader = DocumentReader(file_writer("a.csv", format_csv(ROWS)), ReadOptions())
    assert reader.read().texts == TEXTS
    assert "no column names" in reader.warning_messages[0]
    rows = [["1", "comment", ""], *([number, "comment", text] for number, text in enumerate(TEXTS, 2))]
    assert read_documents(file_writer("c.csv", format_csv(rows))).texts == ["", *TEXTS]
    assert read_documents(file_writer("b.csv", "fox\nowl\n"), header=False).texts == ["fox", "owl"]


def test_warns_about_skipped_rows(file_writer):
    reader = DocumentReader(file_writer("a.csv", format_csv([*TITLE, NAMES, ROWS[0], [], ROWS[1]])), ReadOptions())
    reader.read()
    assert ["1 row above the table" in reader.warning_messages[0], "1 blank row" in reader.warning_messages[1]] == [
        True,
        True,
    ]


def test_unescaped_quotes_do_not_merge_rows(file_writer):
    path = file_writer("a.tsv", 'id\ttext\n1\t"Great" phone\n2\t"never closed\n3\ta 5" screen\n')
    assert read_documents(path).texts == ['"Great" phone', '"never closed', 'a 5" screen']


def test_joins_text_columns_matched_case_insensitively():
    documents = read_documents(SAMPLE, text=("SHOP", "Review"), id="Date")
    assert (documents.ids[1], documents.texts[1]) == (ROWS[1][1], f"South\n\n{TEXTS[1]}")


def test_an_ambiguous_text_column_lists_the_candidates(file_writer):
    path = file_writer(
        "a.csv", "id,pros,cons\n1,the screen is bright,the battery is weak\n2,it is very light,it gets too hot\n"
    )
    with pytest.raises(InputError, match=r"'pros', 'cons'.*with text"):
        read_documents(path)


def test_prefers_body_column_to_title_column(file_writer):
    assert (
        read_documents(file_writer("a.csv", "title,body\nA fine little phone,The battery lasts and lasts\n")).texts[0][
            :3
        ]
        == "The"
    )


def test_preserves_json_number_literals_and_token_lists(file_writer):
    documents = read_documents(
        file_writer("a.jsonl", '{"id": 123456789012345678901, "text": ["New York", "x"]}\n{"id": 1.50}\n')
    )
    assert documents.ids == ["123456789012345678901", "1.50"]
    assert documents.texts == [["New York", "x"], ""]


def test_selects_sheet_by_name_or_number_and_rejects_ambiguity(file_writer):
    path = file_writer("a.xlsx", build_workbook(May=[NAMES, *ROWS[:4]], June=[NAMES, *ROWS[4:], [17, "", 1, "", "ok"]]))
    assert read_documents(path, sheet="june").ids == read_documents(path, sheet="2").ids == [*IDS[4:], "17"]
    for options in ({}, {"sheet": "July"}):
        with pytest.raises(InputError, match="'May', 'June'"):
            read_documents(path, **options)


def test_reads_directory_in_natural_order_and_counts_skipped_files(file_writer, tmp_path):
    for name in ("10.txt", "2.TXT", "sub/a.md", "sub/b.html", ".hidden.txt", "photo.png"):
        file_writer(f"folder/{name}", f"text of {name}\n")
    file_writer("folder/3.txt.gz", gzip.compress("电池很耐用，充电也快".encode("gbk")))
    reader = DocumentReader(tmp_path / "folder", ReadOptions())
    documents = reader.read()
    assert documents.ids == ["2.TXT", "3.txt.gz", "10.txt", "sub/a.md", "sub/b.html"]
    assert documents.texts[:2] == ["text of 2.TXT", "电池很耐用，充电也快"]
    assert "1 file of other formats" in reader.warning_messages[0]


def test_concatenates_multiple_files(file_writer):
    documents = read_documents(
        [file_writer("a.csv", "text,stars\nred fox,1\n"), file_writer("b.jsonl", '{"Text": "owl", "shop": "North"}')]
    )
    assert (documents.ids, documents.texts) == (["1", "2"], ["red fox", "owl"])
    assert documents.columns == {"stars": ["1", None], "shop": [None, "North"]}


def test_a_string_in_a_list_is_never_read_as_a_file():
    assert read_documents([str(SAMPLE)]).texts == [str(SAMPLE)]


def test_batches_cover_the_input_in_order(monkeypatch):
    monkeypatch.setattr(documents_module, "BATCH_ROWS", 4)
    assert [batch.ids for batch in DocumentReader(SAMPLE, ReadOptions()).iterate_batches()] == [
        IDS[:4],
        IDS[4:8],
        IDS[8:],
    ]


INVALID_FILES = {
    "long-row.csv": ("id,text\n1,fine\n2,one, two\n3,fine\n", "Line 3 of .* 3 cells"),
    "short-row.csv": ('id,stars,text\n1,2,"a\nb"\n2,fine\n', "Line 4 of .* 2 cells"),
    "open-quote.csv": ('id,text\n1,fine\n2,"open\n3,fine\n', "quote that opens on line 3"),
    "quote-closed-later.csv": ('id,text\n1,"open\n2,"fine"\n', "quote that opens on line 2"),
    "broken.jsonl": ('{"text": "a"}\n\n{"text": "b\n', "Line 3 of .* not valid JSON"),
    "broken.json": ('[\n{"text": "a"},\n{"text" "b"}]', "Line 3 of .* not valid JSON"),
    "deep.jsonl": ('{"a":' * 60 + "1" + "}" * 60, "Line 1 of .* nested over 50"),
    "deeper.json": ("[" * 200_000, "nested over 50"),
    "binary.csv": (bytes(range(256)) * 4, "binary file"),
    "cut.csv.gz": (gzip.compress(format_csv().encode())[:-30], "truncated"),
    "cut.xlsx": (FILE_VARIANTS["book.xlsx"][:-300], "corrupt"),
    "cut.parquet": (FILE_VARIANTS["table.parquet"][:-30], "corrupt"),
    "empty.csv": ("", "is empty"),
    "header-only.csv": ("id,text\n", "no documents"),
    "labels.csv": ("id,shop\n1,North\n2,North\n3,North\n", "No column of .* contains text"),
    "slides.pptx": ("PK", "Cannot determine the format"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_reports_path_and_location(file_writer, name):
    content, message = INVALID_FILES[name]
    with pytest.raises(InputError, match=message) as error:
        read_documents(file_writer(name, content))
    assert name in str(error.value)


def test_reports_missing_files_and_columns(tmp_path):
    with pytest.raises(InputError, match=r"no file or directory .*gone\.csv"):
        read_documents(tmp_path / "gone.csv")
    with pytest.raises(InputError, match=r"no column 'body'.*'shop', 'review'"):
        read_documents(SAMPLE, text=("body",))


def test_rejects_input_over_size_limits(file_writer, monkeypatch):
    with pytest.raises(InputError, match=r"Line 2 of .* longer than the limit"):
        read_documents(file_writer("a.txt", b"short\n" + b"a" * (streams.MAX_DOCUMENT_LENGTH + 1)))
    monkeypatch.setattr(streams, "RATIO_CHECK_BYTES", 10**5)
    with pytest.raises(InputError, match="decompresses to over 200 times"):
        read_documents(file_writer("a.txt.gz", gzip.compress(b"\n" * 10**7)))


def test_rejects_sheet_extent_over_limit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as excel_workbook:
        sheet = excel_workbook.add_worksheet()
        sheet.write_column("A1", ["text", "red fox"])
        sheet.write("XFD1000000", "oops")
    with pytest.raises(InputError, match="cell XFD1000000"):
        read_documents(tmp_path / "a.xlsx")


def test_parses_common_word_list_formats(file_writer):
    path = file_writer(
        "words.txt", "\ufeff# mine\r\nmachine learning\r\n\r\nfox, owl\r\n蓝瘦香菇 5 n\r\nwindows 10\r\n"
    )
    assert read_word_list(path) == ["machine learning", "fox", "owl", "蓝瘦香菇", "windows 10"]


CELLS = st.text(st.sampled_from('ab ,;|\t"\n字'), max_size=12).map(str.strip)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(texts=st.lists(CELLS, min_size=1, max_size=6), separator=st.sampled_from(",;|\t"))
def test_csv_round_trip_preserves_texts(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(format_csv([("id", "text"), *enumerate(texts)], delimiter=separator).encode("utf-8-sig"))
    assert read_documents(path).texts == texts


FRAGMENTS = st.sampled_from(
    [*',;\t"\n\r[]{}:0 é\0', "text", "id", '"text"', '"data"', '"columns"', "null", "a b c", "sep="]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a b c"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "id", "data", "columns", "0", ""]), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(
    content=st.lists(FRAGMENTS, max_size=25).map("".join) | VALUES.map(json.dumps),
    suffix=st.sampled_from([".csv", ".txt", ".json", ".jsonl"]),
)
def test_arbitrary_content_parses_or_raises_input_error(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzzed{suffix}"
    path.write_bytes(content.encode())
    try:
        documents = read_documents(path)
    except InputError as error:
        assert "fuzzed" in str(error)
    else:
        assert len(documents.ids) == len(documents.texts) > 0


LATE_KEY_RECORDS = [{"text": "red fox"}] * 1100 + [
    {"Text": "owl", "shop": "North", "reply": {"body": "thanks"}},
    {"text": "elk"},
]


@pytest.mark.parametrize("source_kind", ["late.jsonl", "late.json", "generator"])
def test_reads_keys_that_first_appear_after_the_sample(source_kind, tmp_path, monkeypatch):
    monkeypatch.setattr("topicdice.io.readers.documents.BATCH_ROWS", 700)
    (tmp_path / "late.jsonl").write_text("\n".join(map(json.dumps, LATE_KEY_RECORDS)))
    (tmp_path / "late.json").write_text(json.dumps(LATE_KEY_RECORDS))

    def read_late_records(**options):
        return DocumentReader(
            iter(LATE_KEY_RECORDS) if source_kind == "generator" else tmp_path / source_kind, ReadOptions(**options)
        ).read()

    assert read_late_records().texts[-2:] == ["owl", "elk"]
    assert read_late_records().columns["shop"] == [None] * 1100 + ["North", None]
    assert read_late_records(text=("text", "reply.body")).texts[-3:] == ["red fox", "owl\n\nthanks", "elk"]
    with pytest.raises(InputError, match=r"no column 'body'.*'reply.body'"):
        read_late_records(text=("body",))


def test_limits_columns_per_nested_object():
    reader = DocumentReader([{"likes": {f"user{n}": 1}, "text": "red fox"} for n in range(1500)], ReadOptions())
    assert len(reader.read().columns) == 500
    assert reader.warning_messages == ["the list: only the first 500 keys inside 'likes' are columns."]


def test_the_fields_of_a_struct_are_columns(tmp_path):
    frame = pl.DataFrame({"^a$": [1, 2], "post": [{"body": "a quick red fox", "by": {"name": "Ann"}}, None]})
    frame.write_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        documents = DocumentReader(source, ReadOptions()).read()
        assert documents.texts == ["a quick red fox", ""]
        assert documents.columns == {"^a$": [1, 2], "post.by.name": ["Ann", None]}


def test_batch_size_includes_metadata_and_tokens(monkeypatch):
    monkeypatch.setattr(documents_module, "BATCH_CHARACTERS", 10_000)
    for row in ({"text": "a fox", "page": "x" * 10_000}, {"text": ["fox"] * 500}):
        reader = documents_module.DocumentReader([row] * 3, documents_module.build_read_options(text="text"))
        assert [len(batch.ids) for batch in reader.iterate_batches()] == [1, 1, 1]
