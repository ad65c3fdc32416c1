"""Find the topics in a workbook of articles. Once you have named them, run again with --sort for new articles."""

import argparse
from pathlib import Path

import topicdice as td

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("input", type=Path, help="a workbook with an article in each row")
parser.add_argument("out", type=Path, help="the directory for the model and the results; the same in both runs")
parser.add_argument("--topics", type=int, default=12, help="the number of topics, in the first run (default: 12)")
parser.add_argument("--sort", action="store_true", help="sort the input by the topics that you named")
args = parser.parse_args()
model_file, results = args.out / "model.topicdice", args.out / "results.xlsx"

if args.sort:
    model = td.load(model_file).rename(results)
    model.save(model_file)
    sorted_file = args.out / f"{args.input.stem}-sorted.xlsx"
    model.write_transform(args.input, sorted_file)
    print(f"Wrote {sorted_file}; filter it by the column topic_name.")
else:
    model = td.TopicModel(td.LDA(args.topics, random_state=0)).fit(args.input)
    model.write(args.out, excel=True)
    for topic, words in enumerate(model.top_words(10)):
        print(topic, *words)
    print(f"Type your names into the Topics sheet of {results}, save it, and run again with --sort.")
