"""Search an index by words or by example, or run and score a file of queries."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from topicdice.cli import display, options
from topicdice.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = '%(prog)s INDEX "words" | --like ID | --queries FILE.jsonl [--qrels FILE] [--run FILE] [options]'
    add_index(parser)
    # With nargs="*", argparse would take no words once an option has come between them and the index.
    parser.add_argument("words", nargs="+", help="what to look for").required = False
    add_examples(parser)
    parser.add_argument(
        "--top", type=options.build_integer_parser(1), metavar="N", help="results a query (default: 10; 1000 in a run)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add = parser.add_argument_group("many queries").add_argument
    add("--queries", type=Path, metavar="FILE", help="a file of queries, each with an id and a text")
    add("--qrels", type=Path, metavar="FILE", help="print MAP, nDCG@10 and nine-point precision by these judgments")
    add("--run", dest="run_file", type=Path, metavar="FILE", help="write the rankings as a TREC run file")
    options.add_overwrite(parser)
    options.add_read_options(parser).description = "For the file of --queries or --examples."


def add_index(parser: ArgumentParser) -> None:
    parser.add_argument("index", type=Path, metavar="INDEX", help="the file that `topicdice index` wrote")


def add_examples(parser: ArgumentParser) -> None:
    parser.add_argument("--like", action="append", metavar="ID", help="an indexed document as an example; repeatable")
    parser.add_argument("--examples", type=Path, metavar="FILE", help="a file or directory of example documents")


def run_command(arguments: Namespace) -> None:
    is_single_query = bool(arguments.words or arguments.like or arguments.examples)
    if is_single_query == bool(arguments.queries):
        raise InputError("Give either words, --like or --examples, or else a file of --queries.")
    if is_single_query and (arguments.qrels or arguments.run_file):
        raise InputError("--qrels and --run need query ids; give the queries in a file with --queries.")
    if (arguments.text or arguments.id) and not (arguments.queries or arguments.examples):
        raise InputError("--text and --id name columns of a file; to search, give the words alone, or --like ID.")
    from topicdice.tasks.search.index import SearchIndex

    index = SearchIndex.load(arguments.index)
    (_run_query if is_single_query else _run_queries)(index, arguments)


def _run_query(index: Any, arguments: Namespace) -> None:
    query_options = {"like": arguments.like, "examples": arguments.examples, **options.get_read_options(arguments)}
    hits = index.search(arguments.words, arguments.top or 10, **query_options)
    if arguments.json:
        _print_json([hit.to_json() for hit in hits])
    elif hits:
        width = max(2, *(len(hit.id) for hit in hits))
        print(f"rank    score  {'id':<{width}}  start")
        for rank, hit in enumerate(hits, 1):
            copies = f"({hit.copies:,} copies) " if hit.copies > 1 else ""
            display.print_line(f"{rank:>4} {hit.score:>8.4f}  {hit.id:<{width}}  {copies}{hit.start}")


def _run_queries(index: Any, arguments: Namespace) -> None:
    from topicdice.io.readers import retrieval
    from topicdice.io.writers import outputs
    from topicdice.tasks.search.index import RUN_DEPTH

    files = [arguments.run_file.expanduser()] if arguments.run_file else []
    outputs.check_files(files, overwrite=arguments.overwrite)
    judgments = retrieval.read_judgments(arguments.qrels) if arguments.qrels else None
    depth = arguments.top or (RUN_DEPTH if files or judgments else 10)
    rankings = index.run(arguments.queries, depth, **options.get_read_options(arguments))
    scores = index.evaluate(rankings, judgments) if judgments else None
    if files:
        with outputs.write_files(arguments.run_file, overwrite=arguments.overwrite) as (staged,):
            retrieval.write_run(staged, retrieval.drop_self_hits(rankings, judgments) if judgments else rankings)
        print(f"Wrote {arguments.run_file}", file=sys.stderr)
    if scores:
        display.print_result(scores, as_json=arguments.json)
    elif not files and arguments.json:
        _print_json({query: dict(ranking) for query, ranking in rankings.items()})
    elif not files:
        for query, ranking in rankings.items():
            display.print_line(f"{query}: {'  '.join(id for id, _ in ranking)}")


def _print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))
