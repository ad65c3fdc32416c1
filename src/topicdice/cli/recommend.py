"""Recommend new items to each user of a long table, such as shoppers and products."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import groupby, islice
from pathlib import Path

from topicdice.cli import display, options
from topicdice.core.errors import InputError
from topicdice.models import MODELS, get_estimator_class

_PREVIEW_SIZE = 5  # users, and items of each, in the terminal


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE... --user COLUMN --item COLUMN [--count COLUMN] --out FILE.csv [options]"
    add = parser.add_argument
    add("input", nargs="+", type=Path, metavar="TABLE", help="a CSV, Excel, Parquet or JSON file; several are joined")
    add("--user", required=True, metavar="COLUMN", help="the column of users")
    add("--item", required=True, metavar="COLUMN", help="the column of the items that they have")
    add("--count", metavar="COLUMN", help="plays, purchases or the like (default: a column called count, or else 1)")
    add("--out", required=True, type=Path, metavar="FILE.csv", help="gets user, rank, item and score; or .xlsx")
    add(
        "--top", type=options.build_integer_parser(1), default=20, metavar="N", help="items for each user (default: 20)"
    )
    add("--for", dest="users", action="append", metavar="USER", help="only this user; repeat it for several")
    add("--new", type=Path, metavar="TABLE", help="recommend to this table's users, without learning from them")
    add("--model", type=str.lower, choices=("plsa", "lda"), help="rank by this topic model alone, which finds less")
    add("--topics", type=options.build_integer_parser(1), metavar="K", help="the topics of --model (default: 20)")
    add(
        "--seed",
        type=options.build_integer_parser(0),
        default=0,
        metavar="N",
        help="the same seed gives the same items (default: 0)",
    )
    options.add_overwrite(parser)
    options.add_threads(parser)
    options.add_read_options(parser, texts=False)


def run_command(arguments: Namespace) -> None:
    from topicdice.core.formatting import format_count
    from topicdice.io.writers.result_table import check_table_path
    from topicdice.tasks.recommendation import Recommender

    if arguments.topics and not arguments.model:
        raise InputError("--topics needs a topic model; add --model lda, or leave it out.")
    inputs = [*arguments.input, *filter(None, [arguments.new])]
    check_table_path(arguments.out, overwrite=arguments.overwrite, inputs=inputs)
    model = arguments.model and get_estimator_class(MODELS[arguments.model])(arguments.topics or 20)
    recommender = Recommender(model, random_state=arguments.seed, n_jobs=arguments.threads)
    with display.show_progress("Recommending (the first run also compiles)"):
        recommender.fit(
            arguments.input, arguments.user, arguments.item, arguments.count, **options.get_read_options(arguments)
        )
        recommendations = recommender.recommend_all(arguments.top, users=arguments.users, new=arguments.new)
        recommendations.write(arguments.out, overwrite=arguments.overwrite)
    served_user_count = sum(item is not None for item in recommendations.items[:, 0])
    if served_user_count:
        print(f"A preview, of up to {_PREVIEW_SIZE} users and {_PREVIEW_SIZE} items each:")
    for user, rows in islice(groupby(recommendations, lambda row: row[0]), _PREVIEW_SIZE):
        display.print_line(f"{user:.60}: {', '.join(f'{row[2]:.60}' for row in islice(rows, _PREVIEW_SIZE))}")
    sys.stdout.flush()
    if saturated_user_count := len(recommendations.users) - served_user_count:
        print(
            f"Note: Nothing is left to recommend to {format_count(saturated_user_count, 'user')} with every item.",
            file=sys.stderr,
        )
    sizes = f"{format_count(served_user_count, 'user')}, out of {format_count(len(recommender.items_), 'item')}"
    print(f"Wrote recommendations for {sizes}, to {arguments.out}", file=sys.stderr)
