"""Write the topic shares of new documents."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL INPUT... --out FILE.csv|FILE.xlsx [options]"
    options.add_model_file(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="FILE",
        help="a .csv file with the columns of documents.csv, or an .xlsx file with your own",
    )
    parser.add_argument("--perplexity", action="store_true", help="add a column that is high for off-topic text")
    options.add_overwrite(parser)
    options.add_threads(parser)
    options.add_input(parser)


def run_command(arguments: Namespace) -> None:
    with display.show_progress("Reading"):
        model = options.load_model(arguments).set_threads(arguments.threads)
        read_options = options.get_read_options(arguments) | {"perplexity": arguments.perplexity}
        totals = model.write_transform(arguments.input, arguments.out, overwrite=arguments.overwrite, **read_options)
    print(f"{totals}\nWrote {arguments.out}", file=sys.stderr)
