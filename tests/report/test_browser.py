"""Tests of the report in Chromium. Each also fails on a script error or a network request."""

import copy
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import topicdice as td

MARKUP = "<b>bold</b></script><!--<i>\"'&amp; {n} $& \u2028😀"


@pytest.fixture
def page_loader(browser, tmp_path):
    tab, errors, file = browser.new_page(), [], tmp_path / "report.html"
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("request", lambda request: request.url == file.as_uri() or errors.append(request.url))

    def open_page(text, view="overview"):
        file.write_text(text, "utf-8")
        tab.goto(f"{file.as_uri()}#{view}")
        return tab

    yield open_page
    tab.close()
    assert errors == []


@pytest.fixture(scope="module")
def report(model):
    return model.report()


def get_visible_cards(page):
    return page.locator(".card:visible").evaluate_all("cards => cards.map(card => +card.dataset.topic)")


def navigate_to_view(page, view):
    """Set the URL fragment to `view`, and wait for the hashchange event."""
    page.evaluate("view => new Promise(done => { onhashchange = () => done(); location.hash = view })", view)


def test_navigates_from_card_to_topic_document_and_word(page_loader, report, model, rows, topic_indices):
    page, k = page_loader(report), topic_indices["music"]
    page.click(f'.card[data-topic="{k}"]')
    expect(page.locator("h1:visible")).to_have_text(model.topics_.names[k])
    top_document = model.top_documents(k)[0]
    expect(page.locator("#typical li").first).to_contain_text(f"{top_document.share:.1%}")
    assert "violin" in page.locator("#typical li").first.locator("mark").all_inner_texts()
    assert page.locator("#related .badge").count() == 2
    page.click("#typical button")
    assert page.locator("#typical li:visible").count() == 20

    page.get_by_role("link", name=top_document.id, exact=True).click()
    expect(page.locator(".coloured")).to_have_text(rows[top_document.row]["text"])
    expect(page.locator("#mixture li").first).to_contain_text(model.topics_.names[k])
    page.locator(".coloured .c0", has_text="violin").first.click()
    expect(page.locator("h1:visible")).to_have_text("violin")
    expect(page.locator("#users .badge").first).to_have_text(str(k))
    page.go_back()
    expect(page.locator("h1:visible")).to_have_text(top_document.id)


def test_colors_words_by_topic(page_loader, model, topic_indices):
    page = page_loader(
        model.report(data=["😀 Violin, violin and a LEMON 😀 harp"]), f"document/{topic_indices['music']}/0"
    )
    assert page.locator(".coloured .c0").all_inner_texts() == ["Violin", "violin", "harp"]
    assert page.locator(".coloured .c1").all_inner_texts() == ["LEMON"]
    assert page.locator("#mixture .c1 .badge").inner_text() == str(topic_indices["fruit"])


def test_count_input_displays_most_frequent_words(page_loader):
    model = td.TopicModel.from_topics([[3, 1, 0], [0, 0, 1]], ["red wine", "<b>", "jay"])
    page = page_loader(model.report(data=np.array([[2, 5, 1]])), "document/0/0")
    expect(page.locator("#excerpt")).to_contain_text("Counts have no text")
    assert page.locator(".coloured .c0").all_inner_texts() == ["<b>", "red wine"]
    assert page.locator(".coloured .c1").all_inner_texts() == ["jay"]


def test_search_filters_cards(page_loader, model, topic_indices):
    page = page_loader(copy.deepcopy(model).rename({topic_indices["tools"]: "Workshop"}).report())
    page.fill("#search", " WORKS")
    assert get_visible_cards(page) == [topic_indices["tools"]]
    page.fill("#search", "Harp")
    assert get_visible_cards(page) == [topic_indices["music"]]
    assert page.locator("#map .faded").count() == 2
    assert page.locator("#found a").all_inner_texts() == ["harp"]
    page.fill("#search", "harp, viol")
    assert get_visible_cards(page) == [topic_indices["music"]]
    assert (
        page.locator("#found a").all_inner_texts() == page.locator(".hits mark").all_inner_texts() == ["harp", "violin"]
    )
    page.fill("#search", "harp lemon")
    assert set(get_visible_cards(page)) == {topic_indices["music"], topic_indices["fruit"]}
    expect(page.locator("#found")).to_contain_text("No topic has all the words")
    page.fill("#search", "zzyzx(")
    assert get_visible_cards(page) == []
    expect(page.locator("#found")).to_contain_text("No topic features")
    page.fill("#search", "")
    assert len(get_visible_cards(page)) == 3


def test_sorting_preserves_topic_indices(page_loader, model):
    renamed_model = copy.deepcopy(model).rename(["pear", "Quince", "apple"])
    page = page_loader(renamed_model.report())
    assert get_visible_cards(page) == np.argsort(-model.topics_.shares).tolist()
    page.select_option("#sort", "name")
    assert get_visible_cards(page) == [2, 0, 1]
    assert page.locator(".card .badge").all_inner_texts() == ["2", "0", "1"]
    page.select_option("#sort", "number")
    assert page.locator(".card h3").all_inner_texts() == renamed_model.topics_.names


def test_the_slider_ranks_by_relevance(page_loader, report, model):
    page, words = page_loader(report, "topic/0"), model.vectorizer_.get_feature_names_out()
    for weight in ("0", "0.6", "1"):
        page.fill("#relevance", weight)
        scores = td.metrics.relevance(model.components_, model.topics_.compute_word_probabilities(), float(weight))[0]
        assert page.locator("#words a").all_inner_texts() == words[np.argsort(-scores)[:20]].tolist()


def test_the_map_is_linked_to_the_cards(page_loader, report, model):
    page = page_loader(report)
    page.hover('#map [data-topic="1"] circle')
    assert page.locator(".card.lit").get_attribute("data-topic") == "1"
    page.hover('.card[data-topic="2"]')
    assert page.locator("#map .lit").get_attribute("data-topic") == "2"
    page.locator('#map [data-topic="0"] circle').click(position={"x": 15, "y": 25}, force=True)
    expect(page.locator("h1:visible")).to_have_text(model.topics_.names[0])


def test_renders_trends_and_groups(page_loader, report, model, topic_indices):
    page = page_loader(report)
    assert page.locator(".rose .badge").first.inner_text() == str(topic_indices["music"])
    assert page.locator(".fell .badge").first.inner_text() == str(topic_indices["fruit"])
    assert page.locator(".leaders li", has_text="north").locator(".badge").inner_text() == str(topic_indices["tools"])

    navigate_to_view(page, f"topic/{topic_indices['tools']}")
    assert page.locator("#by-1 .groups .label").first.inner_text() == "north"
    assert page.locator("#by-1 .range").count() == 3 and page.locator("#by-0 .band").count() == 1
    page.locator("#by-0 .plot").press("ArrowLeft")
    [proportion] = model.shares_by("year").filter(group="2020", topic=topic_indices["tools"])["share"]
    expect(page.locator("#by-0 output")).to_contain_text(f"2020 {proportion:.1%}")


def test_supports_keyboard_navigation(page_loader, report, model, topic_indices):
    page, k = page_loader(report), topic_indices["music"]
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "search":
            break
    page.keyboard.type("violin")
    for key in ("Tab", "Tab", "Tab", "Enter"):  # skip the sort control and the word link
        page.keyboard.press(key)
    expect(page.locator("h1:focus")).to_have_text(model.topics_.names[k])
    for key in ("Tab", "Tab", "Tab", "ArrowRight"):  # skip the links to the document lists
        page.keyboard.press(key)
    expect(page.locator(".slider output")).to_have_text("λ = 0.7")
    page.go_back()
    expect(page.locator(f'.card[data-topic="{k}"] a')).to_be_focused()


def test_escapes_user_text_and_fits_narrow_viewport(page_loader, rows, model_factory):
    long_text = MARKUP + "x" * 300
    markup_rows = [
        {
            "id": f"{long_text}{index}",
            "text": [long_text, *row["text"].split()],
            MARKUP: f"{long_text[:60]}{index % 2}",
            long_text: row["year"],
        }
        for index, row in enumerate(rows)
    ]
    model = model_factory(markup_rows, by=[MARKUP, long_text], text="text").rename(
        {0: long_text[:150], 1: long_text[:150]}
    )
    page = page_loader(model.report())
    page.set_viewport_size({"width": 320, "height": 640})
    page.fill("#search", "<b>")
    list_views = "documents/0", "row/1", "groups", "group/0/1", "compare/0", "compare/1", "summary"
    for view in ("topic/0", "document/0/0", "word/1", *list_views, "method", "overview"):
        navigate_to_view(page, view)
        assert view == "method" or MARKUP[:-3] in page.locator(".view:visible").inner_text(), view
        assert page.locator("b:text-is('bold')").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, view


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_contrast_ratio_in_both_color_schemes(page_loader, report, scheme):
    def get_luminance(name):
        color = page.evaluate(
            "name => (document.body.style.color = `var(--${name})`, getComputedStyle(document.body).color)", name
        )
        return ((np.array(color[4:-1].split(","), float) / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    page = page_loader(report)
    page.emulate_media(color_scheme=scheme)
    assert (get_luminance("page") < 0.1) == (scheme == "dark")
    for pair in ("ink page", "soft page", "soft paper", "accent paper", "accent tint", "warm warm-tint", "ink mark"):
        low, high = sorted(map(get_luminance, pair.split()))
        assert (high + 0.05) / (low + 0.05) >= 4.5, pair


def test_renders_chinese_report(page_loader, chinese_model):
    page = page_loader(chinese_model.report())
    page.fill("#search", "快")
    [k] = get_visible_cards(page)
    navigate_to_view(page, f"topic/{k}")
    expect(page.locator("#typical h2")).to_have_text("最典型的文档")
    assert "快递" in page.locator("#typical mark").all_inner_texts()


@pytest.mark.parametrize("topic_count", [1, 2, 1000])
def test_renders_extreme_topic_counts(page_loader, rows, model, topic_count):
    topics = np.random.default_rng(0).dirichlet(np.ones(len(model.vocabulary_)), topic_count)
    page = page_loader(td.TopicModel.from_topics(topics, model.vocabulary_).report(data=rows[:48], by="year"))
    assert (page.locator(".card").count(), page.locator("#map circle").count()) == (topic_count, min(topic_count, 400))
    navigate_to_view(page, f"topic/{topic_count - 1}")
    assert page.locator("#words li").count() >= 10
    assert "NaN" not in page.locator("main").inner_html()


def test_flags_duplicate_and_unused_topics(page_loader, model, rows):
    topics = np.zeros((5, len(model.vocabulary_) + 1))
    topics[:4, :-1], topics[4, -1] = model.components_[[0, 1, 2, 0]], 1
    imported = td.TopicModel.from_topics(topics, [*model.vocabulary_, "zzyzx"], doc_topic_prior=0.01)
    page = page_loader(imported.report(data=rows, by=["year", "shop"]))
    expect(page.locator('.card[data-topic="0"] .warning')).to_have_text("Nearly a copy of topic 3.")
    expect(page.locator('.card[data-topic="4"] .warning')).to_have_text("Hardly used.")
    navigate_to_view(page, "topic/4")
    expect(page.locator("#typical")).to_contain_text("No document has much of this topic.")
    assert "NaN" not in page.locator("main").inner_html()


def test_sums_topics_with_same_name(page_loader, model, topic_indices):
    merged_topics = sorted([topic_indices["music"], topic_indices["tools"]])
    page = page_loader(copy.deepcopy(model).rename(dict.fromkeys(merged_topics, "Both")).report())
    for section in ("#themes", ".rose"):
        assert page.locator(f"{section} .badge").all_inner_texts() == list(map(str, merged_topics))
    expect(page.locator("#themes li")).to_contain_text(f"{model.topics_.shares[merged_topics].sum():.1%}")
    table = model.shares_by("year")
    late_proportion = table.filter(table["group"] >= "2018", table["topic"].is_in(merged_topics))["share"].sum() / 4
    expect(page.locator(".rose .change b")).to_have_text(f"{late_proportion:.1%}")


def test_tree_collapses_and_links_to_topics(page_loader, rows, model_factory):
    paths = {"north": "a/<b>x", "south": "a/y", "west": "z"}
    model = model_factory([row | {"shop": paths[row["shop"]]} for row in rows], td.HPLSA(random_state=0), label="shop")
    page = page_loader(model.report())
    assert page.locator("#tree a:visible b").all_inner_texts() == list(paths.values())
    branch = page.locator("#tree summary").nth(1)
    expect(branch).to_contain_text(f"{model.topics_.shares[:2].sum():.1%}")
    branch.press("Enter")
    page.locator("#tree a:visible").click()  # one link remains visible
    expect(page.locator("h1:visible")).to_have_text("z")
    navigate_to_view(page, "topic/1")
    assert page.locator(".path b").all_inner_texts() == ["All", "a", "Topic 1"]


def test_routes_method_view_and_invalid_fragments(page_loader, report, model):
    page = page_loader(report)
    page.get_by_role("link", name="Method").click()
    expect(page.locator("#history output")).to_contain_text(f"Pass {model.estimator_.n_iter_}")
    expect(page.locator("#paragraph")).to_contain_text("latent Dirichlet allocation")
    for view in ("topic/3", "topic/x", "document/0/99", "word/-1", "constructor"):
        navigate_to_view(page, view)
        expect(page.locator("h1:visible")).to_have_text("There is no such page")


def test_navigates_inside_notebook_iframe(page_loader, report, model):
    frame = page_loader(f"<!doctype html><link rel=icon href=data:,>{report._repr_html_()}").frame_locator("iframe")
    frame.get_by_role("link", name="Topics", exact=True).click()
    frame.locator("#search").fill(model.top_words(1)[1][0])
    frame.locator('.card[data-topic="1"]').click()
    expect(frame.locator("h1:visible")).to_have_text(model.topics_.names[1])


def test_summary_with_long_names_prints_on_one_page(page_loader):
    words = [f"word{letter}" for letter in "abcdefgh"]
    model = td.TopicModel.from_topics(np.eye(8), words, doc_topic_prior=0.01)
    model.rename([f"{word} {'long name ' * 15}" for word in words])
    rows = [
        {"text": f"The {word}{' is what it is' * 20}.", "shop": f"{k // 2} {'shop ' * 12}", "year": 2010 + k % 2}
        for k, word in enumerate(words)
        for _ in range(30)
    ]
    page = page_loader(model.report(data=rows, text="text", by=["year", "shop"]), "summary")
    assert page.locator(".quotation").count() == 6 and page.locator(".findings li").count() == 8
    for paper_format in ("A4", "Letter"):
        assert re.findall(rb"/Count (\d+)", page.pdf(format=paper_format)) == [b"1"]


def test_shortened_list_and_excerpt_say_so(page_loader, model, rows, monkeypatch):
    monkeypatch.setattr("topicdice.report.document_sample.MAX_LISTED_DOCUMENTS", 30)
    page = page_loader(model.report(data=[row["text"] * 5 for row in rows[:90]]), "documents/0")
    expect(page.locator("#listed .warning")).to_contain_text("only 10 of these")
    page.locator("#listed header a").last.click()
    expect(page.locator("#excerpt .warning")).to_contain_text("This is an excerpt")
