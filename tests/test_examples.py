"""Run the scripts in examples/ on small synthetic inputs with two planted topics."""

import random
import runpy
import sys
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import topicdice as td

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
ENGLISH_TOPIC_WORDS = {
    "coffee": ["coffee", "harvest", "bean", "roaster", "plantation", "crop"],
    "oil": ["oil", "barrel", "refinery", "pipeline", "tanker", "crude"],
}
CHINESE_TOPIC_WORDS = {
    "体育": ["比赛", "球队", "冠军", "教练", "联赛", "球员"],
    "财经": ["股票", "银行", "投资", "基金", "利率", "股东"],
}


@pytest.fixture
def script_runner(monkeypatch, capsys):
    """A function that runs a script as `__main__` with the specified arguments and returns its stdout lines."""

    def run_script(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES_DIRECTORY / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run_script


def generate_texts(topic_words, topics, separator=" ", seed=0):
    rng = random.Random(seed)
    return [separator.join(rng.choices(topic_words[topic], k=15)) for topic in topics]


def test_trend_example_reports_peak_year_of_each_topic(script_runner, tmp_path):
    speeches = {
        "year": [1980] * 15 + [2020] * 15,
        "text": generate_texts(ENGLISH_TOPIC_WORDS, ["oil"] * 15 + ["coffee"] * 15),
    }
    pl.DataFrame(speeches).write_csv(tmp_path / "speeches.csv")

    lines = script_runner("themes_over_time.py", tmp_path / "speeches.csv", tmp_path / "out", "--topics", 2)

    peaks = {year: set(name) for year, _, *name in (line.replace(",", "").split() for line in lines[1:3])}
    assert peaks["1980"] < set(ENGLISH_TOPIC_WORDS["oil"])
    assert peaks["2020"] < set(ENGLISH_TOPIC_WORDS["coffee"])
    assert pl.read_csv(tmp_path / "out" / "by_year.csv")["group"].to_list() == [1980, 1980, 2020, 2020]
    assert (tmp_path / "out" / "report.html").is_file()


def test_workbook_example_classifies_articles_with_edited_names(script_runner, tmp_path):
    output_directory, expected_names = tmp_path / "out", ["财经", "体育", "体育"]
    pl.DataFrame({"正文": generate_texts(CHINESE_TOPIC_WORDS, [*CHINESE_TOPIC_WORDS] * 15, "，")}).write_excel(
        tmp_path / "may.xlsx"
    )
    pl.DataFrame({"正文": generate_texts(CHINESE_TOPIC_WORDS, expected_names, "，", seed=1)}).write_excel(
        tmp_path / "june.xlsx"
    )

    script_runner("news_workbook.py", tmp_path / "may.xlsx", output_directory, "--topics", 2)
    workbook = openpyxl.load_workbook(output_directory / "results.xlsx")
    for _, name, *_ in workbook["Topics"].iter_rows(min_row=2):
        name.value = "体育" if name.value.split(",")[0] in CHINESE_TOPIC_WORDS["体育"] else "财经"
    workbook.save(output_directory / "results.xlsx")
    script_runner("news_workbook.py", tmp_path / "june.xlsx", output_directory, "--sort")

    header, *rows = openpyxl.load_workbook(output_directory / "june-sorted.xlsx")["Documents"].values
    assert [row[header.index("topic_name")] for row in rows] == expected_names
    assert set(td.load(output_directory / "model.topicdice").topics_.names) == set(CHINESE_TOPIC_WORDS)


def test_search_example_retrieves_and_classifies_articles(script_runner, tmp_path):
    topics = [*ENGLISH_TOPIC_WORDS] * 15
    ids = [f"{index:03}" for index in range(30)]
    articles = {
        "id": ids,
        "title": generate_texts(ENGLISH_TOPIC_WORDS, topics, seed=1),
        "text": [
            *generate_texts(ENGLISH_TOPIC_WORDS, topics[:-2]),
            None,
            None,
        ],  # the last two rows have a title and no text
        "label": topics[:10] + [None, " "] * 10,
    }
    pl.DataFrame(articles).write_csv(tmp_path / "stories.csv")

    lines = script_runner("search_and_label.py", tmp_path / "stories.csv", tmp_path / "out", "tankers")

    hit_ids = [line.split()[1] for line in lines[:5]]
    assert {topics[ids.index(article_id)] for article_id in hit_ids} == {"oil"}
    assert td.load(tmp_path / "out" / "stories.index").search("tankers")[0].id == hit_ids[0]
    labels = pl.read_csv(tmp_path / "out" / "labels.csv", infer_schema=False)
    assert labels.select("id", "label").rows() == list(zip(ids, topics, strict=True))[10:]
