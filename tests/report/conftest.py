import json
import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import topicdice as td

TOPIC_WORDS = {
    "fruit": "lemon peach grape melon mango cherry banana apple",
    "tools": "wrench shovel chisel spanner drill pliers ladder hammer",
    "music": "violin guitar trumpet piano flute cello drum harp",
}
CHINESE_TOPIC_WORDS = "电池 充电 续航 电量 手机 屏幕", "快递 包装 物流 送货 包裹 配送"


@pytest.fixture(scope="session")
def rows():
    """Over twelve years, fruit decreases and music increases. The shop "north" has a high proportion of tools."""
    rng, words, records = np.random.default_rng(0), [topic.split() for topic in TOPIC_WORDS.values()], []
    for row in range(360):
        year, shop = row % 12, ("north", "south", "west")[row // 12 % 3]
        mixture = rng.dirichlet([1.2 - year / 10, 0.9 if shop == "north" else 0.1, 0.1 + year / 10])
        tokens = [rng.choice(words[topic], p=np.arange(8, 0, -1) / 36) for topic in rng.choice(3, 30, p=mixture)]
        records.append({"id": f"doc{row}", "year": 2010 + year, "shop": shop, "text": f"The {' and '.join(tokens)}."})
    return records


@pytest.fixture(scope="session")
def model_factory():
    def fit_model(data, estimator=3, split=None, **options):
        estimator = td.LDA(estimator, random_state=0, n_jobs=1) if isinstance(estimator, int) else estimator
        return td.TopicModel(estimator, td.Vectorizer(max_df=1.0, phrases=False), split=split).fit(data, **options)

    return fit_model


@pytest.fixture(scope="session")
def model(rows, model_factory):
    return model_factory(rows, by=["year", "shop"])


@pytest.fixture(scope="session")
def topic_indices(model):
    """The topic index of each planted theme."""
    return {
        name: k
        for k, [top_word] in enumerate(model.top_words(1))
        for name in TOPIC_WORDS
        if top_word in TOPIC_WORDS[name]
    }


@pytest.fixture(scope="session")
def chinese_model(model_factory):
    rng = np.random.default_rng(0)
    return model_factory(
        ["，".join(rng.choice(CHINESE_TOPIC_WORDS[row % 2].split(), 12)) + "。" for row in range(60)], 2
    )


@pytest.fixture(scope="session")
def page_parser():
    def parse_page_data(page):
        return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', page, re.DOTALL)[1])

    return parse_page_data


@pytest.fixture(scope="session")
def missing_program_handler():
    """A function that skips the test if a program is missing, or fails it if TOPICDICE_NO_SKIPS is set."""
    return pytest.fail if os.environ.get("TOPICDICE_NO_SKIPS") else pytest.skip


@pytest.fixture(scope="module")
def browser(missing_program_handler):
    names = [os.environ.get("TOPICDICE_BROWSER", "chromium"), "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        missing_program_handler("There is no Chromium on PATH; install one, or name it in TOPICDICE_BROWSER.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context(offline=True)
