"""Write tables for R: all topic-word probabilities, FREX words, and each topic's top documents."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [INPUT...] --out DIR [options]"
    options.add_model_file(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the directory for the tables")
    parser.add_argument(
        "--top",
        type=options.build_integer_parser(1),
        default=20,
        metavar="N",
        help="words and documents for each topic (default: 20)",
    )
    options.add_overwrite(parser)
    options.add_threads(parser)
    options.add_input(parser, optional=True)


def run_command(arguments: Namespace) -> None:
    with display.show_progress("Reading"):
        model = options.load_model(arguments).set_threads(arguments.threads)
        settings = {"top": arguments.top, "overwrite": arguments.overwrite, **options.get_read_options(arguments)}
        model.export(arguments.out, arguments.input or None, **settings)
    hint = "" if arguments.input else "; give an INPUT to add each topic's top documents"
    print(f"Wrote the tables to {arguments.out}{hint}", file=sys.stderr)
