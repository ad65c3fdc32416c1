"""Normalize the JSON records of Messenger, Instagram, Twitter and Telegram exports."""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from topicdice.io.readers.patterns import compile_lazily
from topicdice.io.readers.streams import get_suffix, read_prefix

_Record = dict[str, Any]  # flattened, with nested keys joined by dots

SCRIPT_ASSIGNMENT = compile_lazily(
    r"\s*(?:window\.YTD\.\w+\.part\d+|Grailbird\.data\.\w+)\s*="
)  # in Twitter's .js files
_DATE_FORMAT = "%Y-%m-%d %H:%M:%S"
_TWEET_TEXT_KEYS = ("extended_tweet.full_text", "full_text", "text")
_MESSENGER_NOTICE = compile_lazily(
    r"(?:[^\n]{1,60} )?(?:sent (?:an attachment|a (?:photo|video|sticker|link|GIF|voice message))|unsent a message"
    r"|[Rr]eacted \S{1,12} to your message|[Ll]iked a message|(?:left|joined|created) the (?:group|call|video chat)"
    r"|missed (?:a|your) (?:call|video chat)(?: from [^\n]{1,60})?|changed the group photo)\.? ?"
    r"|You are now connected on Messenger\.?"
)


@dataclass(frozen=True)
class RecordConverter:
    """Adds the common columns, such as sender and date, to the records of one service."""

    text_key: str
    convert_record: Callable[[_Record], _Record | None]  # returns None for a notice or an attachment


def is_twitter_script(prefix: str) -> bool:
    return bool(SCRIPT_ASSIGNMENT.match(prefix))


def find_record_converter(records: list[_Record], path: Path) -> RecordConverter | None:
    """Return the converter for the service that exported `records`, a sample of the file at `path`."""
    keys = {key for record in records for key in record}
    if {"sender_name", "timestamp_ms"} <= keys:
        return RecordConverter("content", _convert_messenger_record)
    if {"senderName", "timestamp", "text"} <= keys:  # Messenger's export of end-to-end encrypted chats
        return RecordConverter("text", _convert_encrypted_chat_record)
    if {"from", "from_id", "date", "text"} <= keys:
        return RecordConverter("text", _convert_telegram_record)
    for prefix in ("tweet.", ""):
        text_key = next((prefix + key for key in _TWEET_TEXT_KEYS[1:] if prefix + key in keys), None)
        if text_key and {f"{prefix}id_str", f"{prefix}created_at"} <= keys:
            return RecordConverter(text_key, _build_tweet_converter(prefix, text_key, _read_account_name(path)))
    return None


def _convert_messenger_record(record: _Record) -> _Record | None:
    record = {key: _repair_escapes(value) if isinstance(value, str) else value for key, value in record.items()}
    content = record.get("content")
    if not content or record.get("is_unsent") or "call_duration" in record or _MESSENGER_NOTICE.fullmatch(str(content)):
        return None
    if record.get("type") in ("Subscribe", "Unsubscribe", "Call"):
        return None
    return {"sender": record.get("sender_name"), "date": _format_timestamp(record.get("timestamp_ms")), **record}


def _convert_encrypted_chat_record(record: _Record) -> _Record | None:
    if not record.get("text") or record.get("isUnsent") or record.get("type") == "placeholder":
        return None
    return {"sender": record.get("senderName"), "date": _format_timestamp(record.get("timestamp")), **record}


def _convert_telegram_record(record: _Record) -> _Record | None:
    return None if record.get("type") == "service" else {"sender": record.get("from"), **record}


def _build_tweet_converter(prefix: str, text_key: str, account_name: str) -> Callable[[_Record], _Record]:
    def convert_tweet(record: _Record) -> _Record:
        text = next(filter(None, (record.get(prefix + key) for key in _TWEET_TEXT_KEYS)), "")
        date = str(record.get(f"{prefix}created_at") or "")
        if re.fullmatch(r"\w{3} \w{3} \d\d [\d:]{8} [-+]\d{4} \d{4}", date):
            from email.utils import parsedate_to_datetime  # unlike strptime, independent of the locale

            with suppress(ValueError):
                date = parsedate_to_datetime(date).strftime(_DATE_FORMAT)
        sender = record.get(f"{prefix}user.screen_name") or account_name
        common = {"id": record.get(f"{prefix}id_str"), "sender": sender, "date": date}
        return common | record | {text_key: html.unescape(str(text))}

    return convert_tweet


def _read_account_name(path: Path) -> str:
    """Return the user name in the account.js of a Twitter archive, whose tweets do not name their author."""
    if get_suffix(path) != ".js":
        return ""
    match = re.search(r'"username"\s*:\s*"(\w+)"', read_prefix(path.with_name("account.js")))
    return match[1] if match else ""


def _repair_escapes(text: str) -> str:
    """Meta's exports escape each UTF-8 byte as a separate Latin-1 character."""
    try:
        return text if text.isascii() else text.encode("latin-1").decode()
    except UnicodeError:
        return text


def _format_timestamp(milliseconds: Any) -> str:
    try:
        return datetime.fromtimestamp(float(milliseconds) / 1000, UTC).strftime(_DATE_FORMAT)
    except TypeError, ValueError, OverflowError, OSError:
        return ""
