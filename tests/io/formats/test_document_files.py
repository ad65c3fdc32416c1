"""Word, PDF and HTML files."""

import pytest

from topicdice.core.errors import InputError

COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)  # the container of encrypted Office files


def format_paragraph(*runs):
    return "<w:p>" + "".join(f"<w:r><w:t>{text}</w:t></w:r>" for text in runs) + "</w:p>"


def test_word_text_includes_tables_text_boxes_and_footnotes_once(read_content, build_docx):
    text_box = f"<w:txbxContent>{format_paragraph('boxed')}</w:txbxContent>"
    body = (
        format_paragraph("bat", "tery")
        + f"<w:tbl><w:tr><w:tc>{format_paragraph('left')}</w:tc><w:tc>{format_paragraph('right')}</w:tc></w:tr></w:tbl>"
        + "<w:p><w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins><w:r><w:t>new</w:t><w:tab/></w:r></w:ins>"
        + "<w:r><w:instrText>PAGEREF</w:instrText></w:r><w:hyperlink><w:r><w:t>link</w:t></w:r></w:hyperlink>"
        + f"<mc:AlternateContent><mc:Choice>{text_box}</mc:Choice><mc:Fallback>{text_box}</mc:Fallback>"
        + "</mc:AlternateContent></w:p>"
    )
    documents = read_content("a.docx", build_docx(body, f"<w:footnote>{format_paragraph('note')}</w:footnote>"))
    assert documents.texts[0].split("\n\n") == ["battery", "left", "right", "new link", "boxed", "note"]


def test_pdf_pages_are_paragraphs_and_line_end_hyphens_are_preserved(read_content, build_pdf):
    documents = read_content("a.pdf", build_pdf(["The new govern-", "ment met"], ["Second page"]))
    assert documents.texts == ["The new govern-\nment met\n\nSecond page"]


def test_pdf_without_text_layer_is_reported(read_content, build_pdf):
    with pytest.raises(InputError, match=r"scan\.pdf has no text layer"):
        read_content("scan.pdf", build_pdf([], []))
    assert "2 of its 3 pages have no text layer" in read_content("a.pdf", build_pdf(["Cover"], [], [])).warning_text


def test_encrypted_pdf_is_named(read_content, build_pdf):
    encryption = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<33><33>]"
    with pytest.raises(InputError, match=r"a\.pdf is .*encrypted"):
        read_content("a.pdf", build_pdf(["Secret"], trailer=encryption))


@pytest.mark.parametrize("suffix", ["docx", "pdf", "zip", "xlsx", "parquet", "eml", "mbox", "vtt", "srt", "ris"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 truncated", COMPOUND_FILE])
def test_corrupt_file_is_named(read_content, suffix, content):
    with pytest.raises(InputError, match=rf"broken\.{suffix}"):
        read_content(f"broken.{suffix}", content)


def test_legacy_word_file_error_names_the_supported_format(read_content):
    with pytest.raises(InputError, match=r"a\.doc.* as \.docx"):
        read_content("a.doc", COMPOUND_FILE)


def test_html_text_omits_navigation_and_scripts(read_content):
    page = (
        "<html><head><title>Shop</title><style>p {}</style></head><body><header>Menu</header><nav><a>Home</a></nav>"
        "<article><header><h1>Caf&eacute;</h1></header><p>The <b>bat</b>tery\n lasts<br>long<script>x</script>"
        "<!-- comment --><table><td>a<td>b</table></article><footer>Imprint</footer>"
    )
    assert read_content("a.html", page).texts == ["Café\n\nThe battery lasts\nlong\n\na b"]


def test_html_table_with_xls_suffix_keeps_columns_under_merged_cells(read_content):
    table = "<table><tr><th>shop<th>text<tr><td rowspan=2>North<td>late<br>parcel<tr><td>dim screen</table>"
    documents = read_content("a.xls", table)
    assert (documents.texts, documents.columns) == (["late\nparcel", "dim screen"], {"shop": ["North", ""]})


def test_delimited_text_with_xls_suffix(read_content):
    assert read_content("a.xls", "id\ttext\n1\tlate parcel\n".encode("utf-16")).texts == ["late parcel"]
