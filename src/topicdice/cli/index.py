"""Make a search index of your texts, or add texts to one."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options
from topicdice.core.errors import InputError
from topicdice.tasks.search import METHODS, WEIGHTINGS

_SETTINGS = "method n_components weighting word_weight inverse_temperature language pre_split random_state embeddings"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... --out INDEX [--method NAME] [options]"
    parser.add_argument("--out", required=True, type=Path, metavar="INDEX", help="the file of the index")
    exclusive_group = parser.add_mutually_exclusive_group()
    exclusive_group.add_argument("--add", action="store_true", help="add the texts to the index that is there")
    options.add_overwrite(exclusive_group)  # type: ignore[arg-type]
    add_text_input(parser)
    add = parser.add_argument_group("method", argument_default=SUPPRESS).add_argument
    add("--method", type=str.lower, choices=METHODS, help="blend is BM25 helped by topic models (default: blend)")
    add("--embeddings", metavar="NAME|DIR", help="add dense retrieval by a sentence-transformers model (default: none)")
    add(
        "--topics",
        dest="n_components",
        type=_parse_topic_counts,
        metavar="K,K",
        help="the size of each model to combine",
    )
    add("--weighting", type=str.lower, choices=WEIGHTINGS, help="of words, for cosine, lsa and plsi (default: tfidf)")
    add("--word-weight", type=float, metavar="X", help="the share of words against topics (default: 0.5)")
    add("--inverse-temperature", type=float, metavar="X", help="PLSA's tempering; 1 is none (default: 0.72)")
    add("--language", metavar="CODE", help="such as en, zh or de, or none for no stop words or stems (default: auto)")
    add("--pre-split", action="store_true", help="the words already have spaces between them; take them as they are")
    add(
        "--seed",
        dest="random_state",
        type=options.build_integer_parser(0),
        metavar="N",
        help="seeds the topics (default: 0)",
    )
    options.add_threads(parser)


def _parse_topic_counts(text: str) -> list[int]:
    return [options.build_integer_parser(1)(field.strip()) for field in text.split(",")]


def add_text_input(parser: ArgumentParser) -> None:
    """The input of a command that takes texts and no counts."""
    help_text = "a CSV, Excel, Parquet, JSON or text file, gzipped or not, or a directory; several are joined"
    parser.add_argument("input", nargs="+", type=Path, metavar="INPUT", help=help_text)
    options.add_read_options(
        parser
    ).description = "What you leave out is found from the input, or taken from the index."


def run_command(arguments: Namespace) -> None:
    from topicdice.core.formatting import format_count
    from topicdice.io.writers import outputs
    from topicdice.tasks.search.index import SearchIndex

    settings = {name: value for name, value in vars(arguments).items() if name in _SETTINGS.split()}
    if arguments.add and settings:
        raise InputError("Added texts follow the settings of the index; leave those out, or make a new index.")
    # The lock is taken before the index is loaded, so concurrent additions run one after another.
    with outputs.write_files(arguments.out, overwrite=arguments.overwrite or arguments.add) as (staged,):
        index = SearchIndex.load(arguments.out.expanduser()) if arguments.add else SearchIndex(**settings)
        index.n_jobs = arguments.threads
        with display.show_progress("Indexing (the first run also compiles)"):
            (index.add if arguments.add else index.fit)(arguments.input, **options.get_read_options(arguments))
            index.save(staged)
    sizes = f"{format_count(len(index), 'document')} and {format_count(len(index.vocabulary_), 'term')}"
    print(f"Wrote an index of {sizes} to {arguments.out}", file=sys.stderr)
