import io
import zipfile

import pytest

from topicdice.io.readers.documents import DocumentReader, ReadOptions

WORD_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read_source():
    def read_source(source, **options):
        """Return the documents, with the reader's joined warnings in the extra attribute `warning_text`."""
        reader = DocumentReader(source, ReadOptions(**options))
        documents = reader.read()
        documents.warning_text = " ".join(reader.warning_messages)
        return documents

    return read_source


@pytest.fixture
def read_content(write_file, read_source):
    return lambda name, content, **options: read_source(write_file(name, content), **options)


@pytest.fixture
def build_zip():
    def build_zip(members):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return buffer.getvalue()

    return build_zip


@pytest.fixture
def build_docx(build_zip):
    def build_docx(body, footnotes=""):
        office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        package = "http://schemas.openxmlformats.org/package/2006"
        relationships = (
            f'<Relationships xmlns="{package}/relationships">'
            f'<Relationship Id="r1" Type="{office}/{{}}" Target="{{}}"/></Relationships>'
        )
        content_types = (
            f'<Types xmlns="{package}/content-types"><Default Extension="xml" ContentType="application/xml"/>'
            '<Override PartName="/word/document.xml" ContentType="application/vnd.openxmlformats-officedocument.'
            'wordprocessingml.document.main+xml"/></Types>'
        )
        return build_zip(
            {
                "[Content_Types].xml": content_types,
                "_rels/.rels": relationships.format("officeDocument", "word/document.xml"),
                "word/_rels/document.xml.rels": relationships.format("footnotes", "footnotes.xml"),
                "word/document.xml": f"<w:document {WORD_NAMESPACES}><w:body>{body}</w:body></w:document>",
                "word/footnotes.xml": f"<w:footnotes {WORD_NAMESPACES}>{footnotes}</w:footnotes>",
            }
        )

    return build_docx


@pytest.fixture
def build_pdf():
    def build_pdf(*pages, trailer=""):
        """Each page is a list of lines. PDFium rebuilds the omitted cross-reference table."""
        references = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
        objects = [
            "<</Type/Catalog/Pages 2 0 R>>",
            f"<</Type/Pages/Kids[{references}]/Count {len(pages)}>>",
            "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        ]
        for lines in pages:
            content = "BT /F1 12 Tf 14 TL 50 700 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
            resources = "/MediaBox[0 0 600 800]/Resources<</Font<</F1 3 0 R>>>>"
            objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects) + 2} 0 R>>")
            objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
        body = "".join(f"{number} 0 obj\n{item}\nendobj\n" for number, item in enumerate(objects, 1))
        return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode()

    return build_pdf
