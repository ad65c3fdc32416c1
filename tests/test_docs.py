"""Execute the Python examples of each documentation page, and check the links and the generated reference."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import topicdice as td

ROOT = Path(__file__).parents[1]
EXAMPLE_PATTERN = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE_PATTERN.search(page.read_text("utf-8"))
]


@pytest.mark.filterwarnings("ignore:.*document.*:UserWarning")  # the sample has an empty review
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests" / "samples" / "reviews.csv", tmp_path)
    td.TopicModel(td.LDA(3)).fit("reviews.csv").save("reviews.topicdice")
    namespace = {}
    for example in EXAMPLE_PATTERN.findall(page.read_text("utf-8")):
        exec(example, namespace)
    assert namespace.keys() & {"td", "np"}


def test_relative_link_targets_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_reference_matches_generator_output():
    generator = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert generator["build_reference"]() == generator["PAGE"].read_text("utf-8"), "run python docs/make_reference.py"
