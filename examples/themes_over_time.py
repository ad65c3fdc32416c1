"""Find the themes in dated texts, and show how each one rose and fell."""

import argparse
from pathlib import Path

import topicdice as td

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("input", type=Path, help="a table with a column of texts and one of years or dates")
parser.add_argument("out", type=Path, help="a new directory for the results")
parser.add_argument("--time", default="year", help="the column of years or dates, such as date:month (default: year)")
parser.add_argument("--topics", type=int, default=20, help="the number of themes (default: 20)")
args = parser.parse_args()

model = td.TopicModel(td.LDA(args.topics, random_state=0)).fit(args.input, by=args.time)
model.write(args.out)

shares = model.shares_by(args.time)
peaks = shares.sort("share").group_by("topic").last().sort("group", "topic")
print("peak  share  theme")
for period, share, name in peaks.select("group", "share", "name").iter_rows():
    print(f"{period}  {share:5.0%}  {name}")
print(f"Open {args.out / 'report.html'} for each theme's curve and texts.")
