"""Read a taxonomy from JSON, an outline or a table."""

import json
import re

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.formats import PLAIN_TEXT
from topicdice.io.readers.streams import get_suffix, read_text, resolve_existing_path
from topicdice.io.readers.table import normalize_name
from topicdice.io.readers.taxonomy import Category, build_categories_from_edges, parse_categories

_PARENT_HEADER = re.compile(r"parent(?:category|name|id)?|上级(?:分类|类别)?|父级?(?:类|分类|类别)")
_CHILD_HEADER = re.compile("category|child|name|分类|类别|名称")
_LEVEL_HEADER = re.compile(r"(?:category|level|tier)\d")
_PATH_HEADER = re.compile(
    r"(?:sub)*(?:category|level|tier|label|path|topic|taxonomy)\d?|(?:[一二三四五]级)?(?:分类|类别)"
)
_BULLET = re.compile(r"^[-*•]\s+")


def read_taxonomy(path: StrPath) -> list[str]:
    """Return the path of every category, such as comp/sys/mac."""
    file = resolve_existing_path(path)
    try:
        if get_suffix(file) == ".json":
            categories = parse_categories(json.loads(read_text(file, None), parse_int=str))
        elif get_suffix(file) in (*PLAIN_TEXT.suffixes, ".md", ""):
            categories = _parse_outline(read_text(file, None))
        else:
            categories = _parse_table(DocumentReader(file, ReadOptions(header=False)).read_grid())
    except json.JSONDecodeError as error:
        raise InputError(f"Line {error.lineno} of {path} is not JSON; correct it, or use a path per line.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; use fewer levels.") from None
    except InputError as error:
        raise InputError(t"Cannot use the taxonomy in {path}. {error}") from None
    return list(map("/".join, categories))


def _parse_outline(text: str) -> list[Category]:
    """Parse one category per line. Its parent is the nearest preceding line with less indentation."""
    paths: list[str] = []
    ancestors: list[tuple[int, str]] = []
    for line in text.expandtabs().splitlines():
        if line.strip() and not line.lstrip().startswith(("# ", "```")):
            indent = len(line) - len(line.lstrip())
            ancestors = [
                *(ancestor for ancestor in ancestors if ancestor[0] < indent),
                (indent, _BULLET.sub("", line.strip())),
            ]
            paths.append("/".join(name for _, name in ancestors))
    return parse_categories(paths)


def _parse_table(rows: list[list[str]]) -> list[Category]:
    """Parse (category, parent) rows, or rows of levels in which leading empty cells repeat the preceding row."""
    for row_index, row in enumerate(rows[:10]):
        keys = {index: normalize_name(cell) for index, cell in enumerate(row) if cell}
        if parent_indices := [index for index, key in keys.items() if _PARENT_HEADER.fullmatch(key)]:
            child_indices = [index for index in keys if index != parent_indices[0]]
            if len(child_indices) > 1 and not any(key.endswith("id") for key in keys.values()):
                child_indices = [index for index in child_indices if _CHILD_HEADER.fullmatch(keys[index])]
            if len(child_indices) != 1:
                raise InputError("It must have two columns, category and parent, with a name in each.")
            return build_categories_from_edges(
                [(edge[parent_indices[0]], edge[child_indices[0]]) for edge in rows[row_index + 1 :]]
            )
        if len(levels := sorted((key[-1], index) for index, key in keys.items() if _LEVEL_HEADER.fullmatch(key))) > 1:
            rows = list(filter(any, ([cells[index] for _, index in levels] for cells in rows[row_index + 1 :])))
            break
        width = sum(map(any, zip(*rows[row_index:], strict=False)))
        if len(keys) == width and all(map(_PATH_HEADER.fullmatch, keys.values())):
            rows = rows[row_index + 1 :]
            break
    paths: list[list[str]] = [[]]
    for row in rows:
        first_index = next(index for index, cell in enumerate(row) if cell)
        paths.append((paths[-1] or row)[:first_index] + row[first_index:])
    return parse_categories(list(map("/".join, paths)))
