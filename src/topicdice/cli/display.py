"""Topics on standard output, and progress on a terminal."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from topicdice.cli.trees import format_flags, format_stability, format_tree
from topicdice.runtime.progress import Progress, watch_progress

if TYPE_CHECKING:
    from topicdice.core.topics import Topics


def print_topics(topics: Topics, word_count: int = 10) -> None:
    """Print a line for each topic, and for each name that several topics have. Automatic names are not shown."""
    if topics.tree:
        for line in format_tree(topics, word_count):
            print_line(line)
        return
    print(f"topic  share  {'stability  ' * bool(topics.stability)}words")
    renamed, topic_groups = set(topics.renamed_indices), topics.group_by_name()
    for record in topics.build_records(word_count):
        name = f"[{record['name']}] " if record["topic"] in renamed else ""
        stability = format_stability(topics, record["topic"])
        flags = format_flags(topics, record["topic"])
        print_line(f"{record['topic']:>5} {record['share']:>6.1%}  {stability}{name}{' '.join(record['words'])}{flags}")
    for name, topic_indices, label, proportion in zip(
        *topic_groups[:2], topic_groups.labels, topic_groups.sum_by_group(topics.shares), strict=True
    ):
        if len(topic_indices) > 1:
            print_line(f"      {proportion:>6.1%}  [{name}] is topics {label} together")


def print_result(result: Any, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_json(), ensure_ascii=False, indent=2))
    else:
        for line in str(result).split("\n"):
            print_line(line)


def print_line(line: str) -> None:
    """Print user text on one line, with control characters replaced by spaces."""
    print("".join(character if character.isprintable() else " " for character in line))


@contextmanager
def show_progress(task: str) -> Iterator[None]:
    """Show `task`, and then each pass of a fit with its score, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.SpinnerColumn(), bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        bar = display.add_task(task, total=None)

        def update_bar(state: Progress) -> None:
            text = f"Pass {state.passes} of at most {state.max_passes}, perplexity {state.perplexity:,.1f}"
            display.update(
                bar, description=text, completed=state.passes, total=state.max_passes, refresh=state.passes == 1
            )

        with watch_progress(update_bar):
            yield
