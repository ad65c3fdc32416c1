"""Score a saved model, and each of its topics, on some documents."""

from argparse import ArgumentParser, Namespace

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL INPUT... [--json] [options]"
    options.add_model_file(parser)
    parser.add_argument("--json", action="store_true", help="print an object with perplexity, npmi, diversity and more")
    options.add_threads(parser)
    options.add_input(parser)


def run_command(arguments: Namespace) -> None:
    with display.show_progress("Scoring"):
        model = options.load_model(arguments).set_threads(arguments.threads)
        result = model.evaluate(arguments.input, **options.get_read_options(arguments))
    display.print_result(result, as_json=arguments.json)
