"""Time the report against the fit, and measure the size and load time of its page.

python benchmarks/report.py DATA_DIRECTORY [--corpora med ungd] [--topics 20 100] [--threads 2]

The directory holds a NAME/*.jsonl.gz for each corpus below. Opening needs Playwright, and Chromium on PATH.
"""

import shutil
import tempfile
import time
import warnings
from argparse import ArgumentParser
from pathlib import Path

from playwright.sync_api import sync_playwright

import topicdice as td

CORPORA = {"med": (), "20news": "label", "sogou": "label", "ungd": "year"}  # with the `by` column of each
FIRST_PAINT_SCRIPT = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))))"
)


def time_call(call, *arguments, **keywords):
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--topics", type=int, nargs="+", default=[20, 100])
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    td.TopicModel(td.LDA(2)).fit(["red fox", "blue fox", "红色 狐狸"] * 5).report()  # compile and import
    print("| Corpus | K | Fit (s) | Report (s) | Page (MB) | Opens in (s) |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in arguments.corpora:
            column, [source] = CORPORA[name], (arguments.data / name).glob("*.jsonl.gz")
            for topic_count in arguments.topics:
                model = td.TopicModel(td.LDA(topic_count, random_state=0, n_jobs=arguments.threads))
                page = Path(directory, f"{name}-{topic_count}.html")
                fit_seconds = time_call(model.fit, source, text="text", by=column)
                report_seconds = time_call(model.report, page)
                tab = browser.new_page()
                tab.goto(page.as_uri())
                load_seconds, size = tab.evaluate(FIRST_PAINT_SCRIPT), page.stat().st_size / 1e6
                tab.close()
                title = f"{name}, by {column}" if column else name
                print(
                    f"| {title} | {topic_count} | {fit_seconds:.2f} | {report_seconds:.2f} | "
                    f"{size:.1f} | {load_seconds:.2f} |"
                )


if __name__ == "__main__":
    main()
