"""docs/models.zh.md has the same code blocks and sections as docs/models.md."""

import re
from pathlib import Path

ENGLISH_PAGE, CHINESE_PAGE = (
    (Path(__file__).parents[1] / "docs" / name).read_text("utf-8") for name in ("models.md", "models.zh.md")
)
CODE_BLOCK_PATTERN = re.compile(r"^```.*?^```|(?:^    [^\n]*\n)+", re.DOTALL | re.MULTILINE)


def test_both_pages_have_the_same_code_formulas_and_diagrams():
    assert CODE_BLOCK_PATTERN.findall(CHINESE_PAGE) == CODE_BLOCK_PATTERN.findall(ENGLISH_PAGE) != []


def test_both_pages_have_the_same_sections():
    english_headings, chinese_headings = (
        [re.findall("`.*?`", heading) for heading in re.findall("^## .*", page, re.MULTILINE)]
        for page in (ENGLISH_PAGE, CHINESE_PAGE)
    )
    assert chinese_headings == english_headings != []
