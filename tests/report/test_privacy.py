import re
import zipfile

import numpy as np
import pytest

from topicdice.report.excerpts import extract_segments, select_excerpt
from topicdice.report.masking import MASK

CARD = "5555 4444 3333 1111"
LEAK = re.compile(r"ana\d*@|@example|5555 4444|4444 3333|3333 1111|1390011|555544443333")


def test_report_contains_no_unmasked_identifier(rows, model_factory):
    records = [
        {
            "id": f"ana{index}@example.com",
            "phone": f"1390011{index % 3}234",
            "agent": f"ana{index % 4}@example.org",
            "year": row["year"],
            "text": f"{row['text']} Card {CARD}, tel13900112234, $1,250 in 2019-2020.",
        }
        for index, row in enumerate(rows)
    ]
    model = model_factory(records, text="text", by=["phone", "agent", "year"]).rename({0: "ask ana@example.com"})
    page = model.report()
    assert not LEAK.search(page + model._repr_html_()) and not LEAK.search(model.report(excerpts=False))
    assert f"Card {MASK}" in page and "$1,250 in 2019-2020" in page and f"{MASK} #4" in page and '"2015"' in page


def test_masks_identifier_across_excerpt_boundary():
    for offset in range(40):
        segments = extract_segments("x" * offset + f"。{CARD}和ana@example.com" * 120, None)
        assert not any(re.search(r"[\d@a]", select_excerpt([segment], [])) for segment in segments)


@pytest.mark.filterwarnings("ignore:No known words")
@pytest.mark.parametrize("split", [2, 3])
def test_an_identifier_that_spans_passages_is_masked(rows, model_factory, page_parser, split):
    texts = [re.sub(" and ", f" {CARD} ", row["text"][:90]) for row in rows[:60]]
    topics = page_parser(model_factory(texts, split=split).report())["topics"]
    excerpts = " ".join(example["text"] for topic in topics for example in topic["examples"])
    assert MASK in excerpts and not re.search(r"\d", excerpts)


def test_a_cooccurrence_page_masks_its_items(tmp_path):
    from topicdice.cli import main

    lines = [f"ana{index % 6}@example.com,item{index % 4}" for index in np.arange(120)]
    (tmp_path / "pairs.csv").write_text("\n".join(["buyer,item", *lines]))
    main(["cooccur", str(tmp_path / "pairs.csv"), "--columns", "buyer", "item", "--out", str(tmp_path / "out")])
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert not LEAK.search(page) and f"{MASK} #6" in page and "item3" in page


@pytest.mark.parametrize("memory", [None, "1GB"])
def test_no_excerpts_omits_text_from_all_files(rows, model_factory, tmp_path, memory):
    model = model_factory(
        [row | {"text": f"Whereupon the {row['text']}"} for row in rows[:90]], split=20, memory=memory
    )
    for excerpts, expected in ((True, {"passages.csv", "report.html", "xlsx"}), (False, set())):
        model.write(output_directory := tmp_path / str(excerpts), excel=True, excerpts=excerpts)
        contents = {path.name: path.read_bytes() for path in output_directory.iterdir() if path.is_file()}
        with zipfile.ZipFile(next(output_directory.glob("*.xlsx"))) as workbook:
            contents["xlsx"] = b"".join(map(workbook.read, workbook.namelist()))
        assert {name for name, content in contents.items() if b"Whereupon the" in content} == expected
        assert b"north" in contents["xlsx"] and b"doc17" in contents["xlsx"]
