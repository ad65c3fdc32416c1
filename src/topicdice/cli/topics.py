"""Print the top words of a saved model, or give its topics your names."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import cooccur, display, options
from topicdice.cli.trees import build_path_records


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_file(parser)
    parser.add_argument(
        "--words", type=options.build_integer_parser(1), default=10, metavar="N", help="for each topic (default: 10)"
    )
    parser.add_argument("--json", action="store_true", help="print a list of {topic, name, share, words}")
    parser.add_argument(
        "--names", type=Path, metavar="FILE", help="save in the model the names that you typed into its topics.csv"
    )
    parser.add_argument("--encoding", metavar="NAME", help="of that file, such as utf-8, gb18030, big5 or cp1252")


def run_command(arguments: Namespace) -> None:
    from topicdice.io.archive.container import read_archive
    from topicdice.io.archive.schema import TABLE_MODEL_KIND
    from topicdice.io.archive.topics import extract_components, extract_topics

    header, arrays = read_archive(arguments.model)
    if header.get("kind") == TABLE_MODEL_KIND:
        return cooccur.print_saved_components(extract_components(arguments.model, header, arrays), arguments)
    if arguments.names:
        from topicdice.io.readers.names import save_names

        topics, changed = save_names(arguments.model, arguments.names, arguments.encoding)
        message = f"Changed {changed} of the names in {arguments.model}; run transform or report to show them."
        print(message if changed else f"The column name of {arguments.names} has no new names.", file=sys.stderr)
    else:
        topics = extract_topics(arguments.model, header, arrays)
    if arguments.json:
        print(json.dumps(build_path_records(topics, arguments.words), ensure_ascii=False, indent=2))
    else:
        display.print_topics(topics, arguments.words)
