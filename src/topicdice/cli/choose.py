"""Compare numbers of topics on one split of your texts, and recommend one."""

from argparse import ArgumentParser, Namespace

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    def parse_candidates(text: str) -> list[int] | None:
        return (
            None
            if text.lower() == "auto"
            else list(map(options.build_integer_parser(1), text.replace(",", " ").split()))
        )

    parser.usage = "%(prog)s INPUT... [--topics 5,10,20] [--json] [options]"
    parser.add_argument(
        "--topics", dest="candidates", type=parse_candidates, metavar="K,K,...", help="(default: auto, a search)"
    )
    parser.add_argument("--json", action="store_true", help="print an object with recommended, reason and trials")
    options.add_input(parser)
    options.add_settings(parser, excluded_parameter="n_components")


def run_command(arguments: Namespace) -> None:
    with display.show_progress("Reading"):
        choice = options.build_model(arguments).choose(
            arguments.input, arguments.candidates, **options.get_read_options(arguments)
        )
    display.print_result(choice, as_json=arguments.json)
