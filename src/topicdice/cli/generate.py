"""Print texts drawn from a saved model."""

from argparse import ArgumentParser, Namespace

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_file(parser)
    parser.add_argument(
        "--documents", type=options.build_integer_parser(1), default=10, metavar="N", help="(default: 10)"
    )
    parser.add_argument(
        "--length", type=options.build_integer_parser(1), default=30, metavar="N", help="in words (default: 30)"
    )
    parser.add_argument("--seed", type=options.build_integer_parser(0), default=0, metavar="N", help="(default: 0)")
    parser.add_argument("--show-topics", action="store_true", help="write each word as word/topic")


def run_command(arguments: Namespace) -> None:
    settings = {"show_topics": arguments.show_topics, "random_state": arguments.seed}
    for text in options.load_model(arguments).generate(arguments.documents, arguments.length, **settings):
        display.print_line(text)
