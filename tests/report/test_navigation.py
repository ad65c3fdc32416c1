"""Tests of the report's routes, lists, comparisons and search, each in Chromium and in Firefox."""

import json
import shutil

import numpy as np
import pytest
from scipy.stats import fisher_exact

from .firefox import launch_firefox

DESKTOP, PHONE = {"width": 1100, "height": 500}, {"width": 320, "height": 640}


class Reader:
    """Operates a report in a tab of either browser."""

    def __init__(self, tab, directory):
        self.tab, self._directory, self._page = tab, directory, None

    def open_page(self, page, fragment=""):
        """Load `page`. If it is already loaded, only navigate to `fragment`."""
        self.tab.set_viewport_size(DESKTOP)
        if page is not self._page:
            self._page, path = page, self._directory / f"{id(page)}.html"
            page.save(path)
            self.tab.goto(path.as_uri())
        self.navigate(fragment)

    def navigate(self, fragment):
        if self.get_fragment() != fragment:
            self.run_navigation(f"location.hash = {json.dumps(fragment)}")

    def run_navigation(self, statement):
        """Run `statement`, and wait until the page has handled the hashchange event."""
        self.tab.evaluate(f"new Promise(done => {{ addEventListener('hashchange', () => done()); {statement} }})")

    def click_link(self, selector, label=""):
        links = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.run_navigation(f"{links}.find(a => a.checkVisibility() && a.text.includes({json.dumps(label)})).click()")

    def set_control(self, selector, value, index=0):
        control = f"document.querySelectorAll({json.dumps(selector)})[{index}]"
        events = "['input', 'change'].map(type => control.dispatchEvent(new Event(type)))"
        self.tab.evaluate(f"(control => (control.value = {json.dumps(value)}, {events}))({control})")

    def get_values(self, selector, expression="textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})].filter(node => node.checkVisibility())"
        return self.tab.evaluate(f"{nodes}.map(node => node.{expression})")

    def get_text(self, selector):
        return " ".join(self.get_values(selector))

    def get_fragment(self):
        return self.tab.evaluate("location.hash.slice(1)")

    def search_topics(self, query):
        self.set_control("#search", query)
        return list(map(int, self.get_values(".card", "dataset.topic")))


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def module_reader(request, tmp_path_factory, missing_program_handler):
    directory = tmp_path_factory.mktemp("pages")
    if request.param == "chromium":
        tab = request.getfixturevalue("browser").new_page()
        tab.errors = []
        tab.on("pageerror", lambda error: tab.errors.append(error))
        yield Reader(tab, directory)
        return
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        missing_program_handler("There is no Firefox on PATH; install firefox-esr.")
    with launch_firefox(program, tmp_path_factory.mktemp("profile")) as tab:
        yield Reader(tab, directory)


@pytest.fixture
def reader(module_reader):
    yield module_reader
    assert module_reader.tab.errors == []


@pytest.fixture(scope="module")
def report(model):
    return model.report()


def test_summary_links_to_group_and_its_documents(reader, report, model, rows, topic_indices):
    reader.open_page(report)
    reader.click_link("#differences a", "north")
    assert reader.get_values("h1") == ["north"]
    k, coding = topic_indices["tools"], model.code_documents()
    assert reader.get_values(".records tr:has(.higher) .badge") == [str(k)]
    reader.click_link(".records tr:has(.higher) td a")
    expected_ids = {
        row["id"] for row, codes in zip(rows, coding.matrix, strict=True) if codes[k] and row["shop"] == "north"
    }
    assert f"shop: north ({len(expected_ids)})" in reader.get_text(".actions [aria-current]")
    ids = reader.get_values("#listed header a")
    assert len(ids) == 25 and set(ids) <= expected_ids


def test_pages_list_every_document_of_topic(reader, report, model):
    reader.open_page(report, "documents/0")
    ids = reader.get_values("#listed header a")
    while "Next" in reader.get_values(".pager a[href]"):
        reader.click_link(".pager a", "Next")
        ids += reader.get_values("#listed header a")
    proportions = model.doc_topic_[:, 0]
    expected_rows = np.flatnonzero(model.doc_topic_.argmax(axis=1) == 0)
    assert ids == [f"doc{row}" for row in expected_rows[np.argsort(-proportions[expected_rows], kind="stable")]]
    assert not reader.get_values("#listed .warning")


def test_document_has_metadata_and_neighbors(reader, report, rows):
    reader.open_page(report, "documents/1?page=2")
    ids = reader.get_values("#listed header a")
    reader.click_link("#listed header a")
    row = rows[int(ids[0].removeprefix("doc"))]
    assert reader.get_values("#metadata td")[:2] == [str(row["year"]), row["shop"]]
    assert reader.get_text("#excerpt p[dir]") == row["text"] and not reader.get_values("#excerpt .warning")
    reader.click_link(".trail a", "Next")
    assert reader.get_values("h1") == [ids[1]]
    reader.click_link(".trail a", "Previous")
    reader.click_link(".trail a", "All documents")
    assert reader.get_fragment() == "documents/1?page=2"


def test_compares_any_periods(reader, report, model, rows):
    reader.open_page(report, "compare")
    for index, group in ((2, 2), (3, 5), (4, 7)):  # A is 2010 to 2012, and B is 2015 to 2017
        reader.set_control(".selectors select", str(group), index)
    assert reader.get_fragment() == "compare?a=0-2&b=5-7"
    reader.tab.reload()
    matrix, years = model.code_documents().matrix, np.array([row["year"] for row in rows])
    counts = [matrix[(years >= first) & (years <= first + 2)].sum(axis=0) for first in (2010, 2015)]
    for k, text in zip(reader.get_values(".records .badge"), reader.get_values(".records tbody tr"), strict=True):
        first, second = counts[0][int(k)], counts[1][int(k)]
        assert f"{first / 90:.1%} ({first}){second / 90:.1%} ({second})" in text
        p_value = fisher_exact([[first, 90 - first], [second, 90 - second]]).pvalue
        assert ("Within chance" in text) == (p_value > 0.02 / 3)
    reader.navigate("compare/0?a=0-5&b=5-6")
    assert "overlap" in reader.get_text("#comparison")


def test_url_stores_controls_and_back_restores_scroll(reader, report, model):
    reader.open_page(report, "overview")
    reader.set_control("#sort", "name")
    [k] = reader.search_topics("harp")
    assert reader.get_fragment() == "overview?sort=name&q=harp"
    reader.tab.evaluate("scrollTo(0, 240)")
    reader.click_link(".card a")
    reader.set_control("#relevance", "0.2")
    assert reader.get_fragment() == f"topic/{k}?relevance=0.2" and reader.tab.evaluate("scrollY") == 0
    reader.tab.evaluate("scrollTo(0, 310)")
    reader.click_link("#words a")
    for expected_position in (310, 240):
        reader.run_navigation("history.back()")
        assert reader.tab.evaluate("scrollY") == expected_position
    reader.tab.reload()
    assert reader.get_values("#search, #sort", "value") == ["harp", "name"] and len(reader.get_values(".card")) == 1
    reader.navigate(f"topic/{k}?relevance=0.2")
    assert reader.get_values(".slider output") == ["λ = 0.2"]


def test_unknown_routes_say_so(reader, report):
    reader.open_page(report)
    for fragment in ("nope", "topic/", "group/1/3", "documents/0?page=99", "row/360", "compare/0?a=5-1", "<b>x</b>"):
        reader.navigate(fragment)
        assert reader.get_values("h1") == ["There is no such page"], fragment


def test_search_reports_ignored_words(reader, report, topic_indices):
    reader.open_page(report, "overview")
    assert reader.search_topics('"Violin\'s" and the (harp), zzyzx?!') == [topic_indices["music"]]
    assert (
        reader.get_text(".ignored") == "Ignored as too common: and, the. Ignored, since no topic features them: zzyzx."
    )
    assert len(reader.search_topics("the ...")) == 3


def test_tables_fit_phone(reader, report):
    reader.open_page(report)
    reader.tab.set_viewport_size(PHONE)
    for fragment in ("summary", "group/1/0", "compare", "documents/0", "topic/0", "method"):
        reader.navigate(fragment)
        reader.tab.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
        right_edges = reader.get_values("main td, main th, main select", "getBoundingClientRect().right")
        assert max(reader.tab.evaluate("document.documentElement.scrollWidth"), *right_edges, 0) <= 320, fragment


def test_search_segments_traditional_chinese(reader, chinese_model):
    reader.open_page(chinese_model.report(), "overview")
    [k] = reader.search_topics("我們的電池續航，鸚鵡？")
    assert "电池" in chinese_model.top_words(6)[k] and reader.get_values("#found a") == ["电池", "续航"]
    assert "的" in reader.get_text(".ignored") and reader.get_text(".ignored").endswith("鸚鵡。")
