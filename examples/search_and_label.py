"""Search some stories, and label them all from the few that have a label."""

import argparse
from pathlib import Path

import polars as pl

import topicdice as td

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("input", type=Path, help="a CSV file with the columns id, title, text and label")
parser.add_argument("out", type=Path, help="a new directory for the index and the labels")
parser.add_argument("query", help="the words to search for")
args = parser.parse_args()

articles = pl.read_csv(args.input, infer_schema=False)  # as text, so that ids stay as typed
args.out.mkdir(parents=True)

index = td.SearchIndex().fit(articles, text=["title", "text"])
index.save(args.out / "stories.index")
for hit in index.search(args.query, 5):
    print(f"{hit.score:.2f}  {hit.id}  {hit.start}")

has_label = pl.col("label").fill_null("").str.strip_chars() != ""
result = td.classify(articles.filter(has_label), articles.filter(~has_label), "label", text=["title", "text"])
result.write(args.out / "labels.csv")
print(f"\nCross-validated accuracy: {result.accuracy:.0%}. Check these first, and add them to your labels:")
for article_id, label, confidence in result.to_frame().sort("confidence").head(5).iter_rows():
    print(f"{confidence:.2f}  {article_id}  {label}")
