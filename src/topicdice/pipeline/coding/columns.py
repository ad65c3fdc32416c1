"""The column names of a coded sheet."""

from topicdice.io.readers.table import normalize_name
from topicdice.tasks.coding.codes import UNCLEAR

CODES_SHEET, MENTIONS_SHEET = "Codes", "Mentions"
ROW, EVIDENCE, REVIEWED, UNCERTAINTY, KEY = "row", "evidence", "reviewed", "uncertainty", "coding_key"
RESERVED_NAMES = {normalize_name(name): name for name in (ROW, EVIDENCE, REVIEWED, UNCLEAR, UNCERTAINTY, KEY)}


def name_code_column(code_name: str) -> str:
    return f"{code_name} (code)" if normalize_name(code_name) in RESERVED_NAMES else code_name


def name_input_columns(input_names: list[str], code_names: list[str]) -> list[str]:
    """Add a suffix to the input columns, such as "price", that have the name of a code or of a reserved column."""
    used_keys = RESERVED_NAMES.keys() | set(map(normalize_name, code_names))
    return [f"{name} (input)" if normalize_name(name) in used_keys else name for name in input_names]
