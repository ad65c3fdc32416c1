"""Directories and zip archives."""

import gzip
import json
import pickle
import subprocess
import sys

import pytest

from topicdice.core.errors import InputError
from topicdice.io.readers import archives, streams
from topicdice.io.readers.documents import DocumentReader, ReadOptions, list_input_files
from topicdice.io.readers.file_splits import FileSplitReader, partition_input

CSV_CONTENT = "id,text\n1,late parcel\n2,dim screen\n"
CHAT = "[13/01/2026, 10:00:00] Jo: late parcel\n[13/01/2026, 10:01:00] Kim: dim screen\n"


@pytest.fixture
def mixed_files(build_docx, build_pdf):
    return {
        "a/1.docx": build_docx("<w:p><w:r><w:t>word text</w:t></w:r></w:p>"),
        "a/2.pdf": build_pdf(["pdf text"]),
        "a/10.html": "<p>html text",
        "b.eml": "From: jo@example.com\n\nmail text",
        "c.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n<v Jo>First.\n\n00:02.000 --> 00:03.000\n<v Kim>Second.\n",
        "d.txt": "plain\ntext",
        "broken.docx": b"PK",
        "scan.pdf": build_pdf([]),
        "photo.jpg": b"\xff\xd8",
        "__MACOSX/._d.txt": b"\0\5",
    }


@pytest.mark.parametrize("container", ["directory", "archive", "nested archive"])
def test_mixed_formats_are_read_and_unreadable_files_counted(
    write_file, read_source, build_zip, mixed_files, container
):
    prefix = "inner.zip/" if container == "nested archive" else ""
    if container == "directory":
        source = [write_file(f"corpus/{name}", content) for name, content in mixed_files.items()][-2].parent
    else:
        content = build_zip(mixed_files)
        source = write_file("corpus.zip", build_zip({"inner.zip": content}) if prefix else content)
    documents = read_source(source)
    assert documents.texts == ["word text", "pdf text", "html text", "mail text", "First.", "Second.", "plain\ntext"]
    expected_ids = ["a/1.docx", "a/2.pdf", "a/10.html", "b.eml", "c.vtt#1", "c.vtt#2", "d.txt"]
    assert documents.ids == [prefix + id for id in expected_ids]
    assert documents.columns["speaker"] == [None] * 4 + ["Jo", "Kim", None]
    for expected in ("skipped 2 unreadable files", "broken.docx", "scan.pdf has no text layer", "photo.jpg"):
        assert expected in documents.warning_text

    partitions = partition_input(DocumentReader(source, ReadOptions()), lambda function, items: [*map(function, items)])
    readers = [FileSplitReader(partition, ReadOptions()) for partition in pickle.loads(pickle.dumps(partitions))]
    assert [id for reader in readers for id in reader.read().ids] == documents.ids


def test_directory_of_only_unreadable_files_is_an_error(write_file, read_source, build_pdf):
    with pytest.raises(InputError, match=r"scan\.pdf has no text layer"):
        read_source(write_file("scan.pdf", build_pdf([])).parent)


def test_tables_take_precedence_over_as_many_pdf_files_and_corrupt_tables_are_skipped(write_file, read_source):
    write_file("codebook.pdf", b"%PDF"), write_file("broken.xlsx", b"PK")
    documents = read_source(write_file("data.csv", CSV_CONTENT).parent)
    assert documents.texts == ["late parcel", "dim screen"]
    assert "skipped 1 unreadable file" in documents.warning_text


def test_archive_beside_its_extracted_copy_is_skipped(write_file, read_source, build_zip):
    write_file("data.zip", build_zip({"data.csv": CSV_CONTENT}))
    assert read_source(write_file("data.csv", CSV_CONTENT).parent).ids == ["1", "2"]


def test_archive_yields_its_table_beside_a_readme_or_the_lines_of_its_only_text_file(read_content, build_zip):
    for members in ({"README.txt": "Manual", "data.csv": CSV_CONTENT}, {"data.txt": "late parcel\ndim screen\n"}):
        assert read_content(f"{len(members)}.zip", build_zip(members)).texts == ["late parcel", "dim screen"]


def test_large_member_is_streamed(read_content, build_zip, monkeypatch):
    monkeypatch.setattr(archives, "_MAX_CACHED_BYTES", 0)
    content = build_zip({"a.csv": CSV_CONTENT, "b.csv.gz": gzip.compress(CSV_CONTENT.encode())})
    assert read_content("a.zip", content).texts == ["late parcel", "dim screen"] * 2


def test_archive_is_the_input_file_of_its_members(write_file, build_zip):
    path = write_file("a.zip", build_zip({"1.txt": "a", "2.txt": "b"}))
    assert list_input_files([path]) == list_input_files([path.parent]) == [path]


def test_service_archives_yield_only_their_messages(read_content, build_zip):
    tweet = {"tweet": {"id_str": "7", "created_at": "Mon Mar 02 10:00:00 +0000 2026", "full_text": "late parcel"}}
    twitter_files = {
        "Your archive.html": "<p>Viewer",
        "data/README.txt": "Manual",
        "data/account.js": 'window.YTD.account.part0 = [{"account": {"username" : "jo"}}]',
        "data/tweets.js": f"window.YTD.tweets.part0 = {json.dumps([tweet])}",
    }
    documents = read_content("twitter.zip", build_zip(twitter_files))
    assert (documents.texts, documents.columns["sender"]) == (["late parcel"], ["jo"])
    documents = read_content("chat.zip", build_zip({"_chat.txt": CHAT, "0001-notes.txt": "attachment"}))
    assert documents.columns["sender"] == ["Jo", "Kim"]


def test_member_names_in_a_legacy_code_page_are_decoded(read_content, build_zip):
    name = "访谈记录和会议纪要".encode("gbk")
    content = build_zip({"x" * len(name) + ".md": "text"}).replace(b"x" * len(name), name)
    assert read_content("a.zip", content).ids == ["访谈记录和会议纪要.md"]


def test_encrypted_and_corrupt_members_are_skipped(read_content, build_zip):
    content = bytearray(build_zip({"1.txt": "secret", "2.txt": "damaged", "3.txt": "intact", "4.zip": "PK"}))
    content[content.index(b"PK\x01\x02") + 8] |= 1  # the encryption flag in the central directory
    content[content.index(b"2.txt") + 6] ^= 0xFF
    documents = read_content("a.zip", bytes(content))
    assert documents.texts == ["intact"]
    assert "skipped 3 unreadable files" in documents.warning_text
    assert "1.txt is encrypted" in documents.warning_text


def test_archive_limits(read_content, build_zip, monkeypatch):
    content = build_zip({"a.txt": "text"})
    for _ in range(archives.MAX_ARCHIVE_DEPTH):
        content = build_zip({"a.zip": content})
    with pytest.raises(InputError, match="nested over 3 archives deep"):
        read_content("deep.zip", content)
    monkeypatch.setattr(streams, "RATIO_CHECK_BYTES", 10_000)
    with pytest.raises(InputError, match="decompresses to over 200 times"):
        read_content("large.zip", build_zip({"a.zip": build_zip({"a.txt": "a" * 10**6})}))
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(InputError, match="over 2 files"):
        read_content("many.zip", build_zip(dict.fromkeys(["1.txt", "2.txt", "3.txt"], "text")))


def test_reading_csv_imports_no_library_of_another_format(write_file):
    program = (
        "import sys; from topicdice.io.readers.documents import DocumentReader, ReadOptions;"
        "DocumentReader(sys.argv[1], ReadOptions()).read(); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, write_file("a.csv", CSV_CONTENT)]
    module_names = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "topicdice.io.readers.formats" in module_names
    assert module_names.isdisjoint(
        {"docx", "lxml", "pypdfium2", "selectolax", "webvtt", "bibtexparser", "python_calamine"}
    )
