"""Select the input files in a directory or a zip archive."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from topicdice.core.errors import ErrorCode, InputError
from topicdice.io.readers.archives import ArchiveMember, is_archive, list_members
from topicdice.io.readers.formats import HTML, MARKDOWN, PLAIN_TEXT, WHATSAPP, get_format, get_general_format

_RESULT_FILE_NAME = re.compile(
    r"(?:topics|documents|passages|changes|tree|nodes|by_.*|topic_words|frex|top_documents){0}\.csv"
    r"|settings{0}\.json|results{0}\.xlsx".format(r"(?:\.edited-\d+)?")
)
_SERVICE_FILE_NAME = re.compile(r"tweets?(?:-part\d+)?\.js|message_\d+\.json")  # of Twitter and Messenger
_CHAT_FILE_NAME = re.compile(r"_chat\.txt|.*WhatsApp[ -].*\.txt")
_NOTICE_STEM = re.compile(r"(?i)(?:read_?me|licen[cs]e|citation)\b")
_HIDDEN_DIRECTORY_PREFIXES = (".", "__MACOSX", "_delta_log", "_temporary")
_HIDDEN_FILE_PREFIXES = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "_committed_", "_started_")


def is_container(path: Path) -> bool:
    return path.is_dir() or is_archive(path)


def select_files(container: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read and the files to skip. Fit results in subdirectories are skipped.

    The files to read are the messages of a service's archive, or else either documents or tables.
    """
    paths = sorted(
        _walk_files(container) if container.is_dir() else _list_archive(container), key=_build_natural_sort_key
    )
    formats = {path: get_general_format(path) for path in paths}
    fit_directories = {path.parent for path in paths if path.name == "model.topicdice"}
    reports, fit_directories = {parent / "report.html" for parent in fit_directories}, fit_directories - {container}
    documents = [path for path, entry in formats.items() if entry.has_documents and path not in reports]
    tables = [
        path
        for path, entry in formats.items()
        if entry.read_table
        and not entry.has_documents
        and not (path.parent in fit_directories and _RESULT_FILE_NAME.fullmatch(path.name))
    ]
    # Tables often come with a readme file or a codebook, and documents with a table of metadata.
    has_text_files = any(
        formats[path] in (PLAIN_TEXT, MARKDOWN, HTML) and not _NOTICE_STEM.match(path.stem) for path in documents
    )
    document_count = sum(not _NOTICE_STEM.match(path.stem) for path in documents)
    selected = _select_service_files(paths) or (
        documents if has_text_files or document_count > len(tables) else tables or documents
    )
    return selected, sorted(formats.keys() - selected)


def _select_service_files(paths: list[Path]) -> list[Path]:
    """Return the files with the messages of a Twitter, Messenger or WhatsApp archive, without its attachments."""
    archived_chats = (
        path
        for path in paths
        if _CHAT_FILE_NAME.fullmatch(path.name) and (isinstance(path, ArchiveMember) or path.name == "_chat.txt")
    )
    if any(get_format(path) is WHATSAPP for path in archived_chats):
        return [path for path in paths if get_format(path) is WHATSAPP]
    return [path for path in paths if _SERVICE_FILE_NAME.fullmatch(path.name) and get_format(path).read_table]


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield the visible files. An archive is replaced by its members, unless an extracted copy has the same stem."""

    def raise_error(error: OSError) -> None:
        raise error

    for parent, subdirectories, file_names in os.walk(directory, onerror=raise_error):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(_HIDDEN_DIRECTORY_PREFIXES)]
        paths = [Path(parent, name) for name in file_names if not name.startswith(_HIDDEN_FILE_PREFIXES)]
        archives = set(filter(is_archive, paths))
        extracted_names = {*subdirectories, *file_names, *(path.stem for path in paths if path not in archives)}
        for path in filter(Path.is_file, paths):
            try:
                yield from _list_archive(path) if path in archives and path.stem not in extracted_names else [path]
            except InputError as error:
                if error.code is not ErrorCode.UNREADABLE_FILE:
                    raise
                yield path


def _list_archive(archive: Path) -> list[Path]:
    return [
        member
        for member in list_members(archive)
        if not member.name.startswith(_HIDDEN_FILE_PREFIXES)
        and not any(name.startswith(_HIDDEN_DIRECTORY_PREFIXES) for name in member.parts[len(archive.parts) : -1])
    ]


def _build_natural_sort_key(path: Path) -> tuple[str, str]:
    """Return a platform-independent sort key that orders 2.txt before 10.txt."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix().casefold()), path.as_posix()
