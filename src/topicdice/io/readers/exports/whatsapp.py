"""Read WhatsApp chat exports from Android, iOS and the web client, in any locale."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from topicdice.core.formatting import format_count
from topicdice.io.readers.columns import DATE_ORDERS, parse_date
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.patterns import compile_lazily
from topicdice.io.readers.streams import read_lines
from topicdice.io.readers.table import Table

_MAX_TITLE_LINES = 5
_SYSTEM_MARK = "\u200e"  # on iOS, precedes all text that the app inserts
_DIRECTION_MARKS = dict.fromkeys(
    map(ord, "\ufeff\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
)
_DATE = r"(?P<date>\d{1,4}\u200f?[-/.] ?\d\d?\u200f?[-/.] ?\d{1,4})\.?"
# The day period precedes or follows the digits: 下午3:05, 3:05 PM, 3:05 p. m., klo 15.05.
_TIME = r"(?P<time>(?:[^\W\d_]{1,5}\.?\s?)?\d\d?[:.]\d\d(?:[:.]\d\d)?(?:\s?[^\W\d_][^\d\]:-]{0,14}?)?)"
_LINE_START = r"(?P<marks>[\ufeff\u200e\u200f\u061c]*)"
_HEADER_PATTERNS = tuple(
    compile_lazily(_LINE_START + pattern)
    for pattern in (
        rf"{_DATE}[,،]?\s{_TIME}\s[-–]\s",  # Android
        rf"\[\u200f?{_DATE}[,،]?\s{_TIME}\]\s",  # iOS
        rf"\[{_TIME},\s{_DATE}\]\s",  # the web client
        rf"{_DATE},?\s{_TIME}:\s",  # iOS before 2018
    )
)
_SENDER = compile_lazily(r"([^:：\"“„«]{1,80})(?::\s|:$|：)")  # a quote precedes the colon in a renamed group's notice
# Attachments, edit marks and poll syntax. Only their structure is the same in every language.
_PLACEHOLDER = compile_lazily(
    r"\A<[^<>\n]{2,200}>$|\s<[^<>\d\n]{10,50}>\Z|\A[^\n]{1,200}\.\w{2,4} \([^()\d\n]{3,30}\)$"
    r"|\A[^\W\d]{2,20}: https://maps\.google\S*|\APOLL:$|^OPTION: | \(\d+ votes?\)$",
    re.MULTILINE,
)
_NOTICE = compile_lazily(
    r"(?i)(?:null|this message was deleted|you deleted this message|missed (?:group )?(?:voice|video) call"
    r"|(?:image|video|audio|sticker|gif|document|contact card) omitted|live location shared|waiting for this message"
    r"|messages and calls are end-to-end encrypted.*|diese nachricht wurde gelöscht|du hast diese nachricht gelöscht"
    r"|verpasster (?:sprach|video)anruf|se eliminó este mensaje|eliminaste este mensaje|este mensaje fue eliminado"
    r"|(?:video)?llamada (?:de voz )?perdida|ce message a été supprimé|vous avez supprimé ce message"
    r"|appel (?:vocal|vidéo) manqué|(?:esta|essa) mensagem foi apagada|mensagem apagada|você apagou esta mensagem"
    r"|questo messaggio è stato eliminato|hai eliminato questo messaggio|dit bericht is verwijderd"
    r"|je hebt dit bericht verwijderd|bu mesaj silindi|bu mesajı sildiniz|pesan ini (?:telah )?dihapus"
    r"|данное сообщение удалено|вы удалили данное сообщение|تم حذف هذه الرسالة"
    r"|(?:这条|此|這則)(?:消息|信息|訊息)已?被?[删刪]除|[你您]已?[删刪]除了?(?:这条|此|這則)(?:消息|信息|訊息))[.。]?"
)


def is_whatsapp(prefix: str) -> bool:
    """Return whether the text consists of messages with senders, as opposed to other lines that start with a date."""
    lines = prefix.lstrip().split("\n")
    if (pattern := _find_header_pattern(lines[:_MAX_TITLE_LINES])) is None:
        return False
    bodies = [line[match.end() :] for line in lines if (match := pattern.match(line))]
    if not pattern.match(lines[0]) and 2 * len(bodies) < sum(map(bool, lines)):
        return False
    sender_count = sum(bool(_SENDER.match(body)) for body in bodies)
    return 2 * sender_count >= len(bodies) or "end-to-end encrypt" in bodies[0]  # a new group starts with notices


def read_whatsapp(path: Path, context: ReadContext) -> Table:
    """Read one row per message that has text."""
    messages = list(_split_messages(read_lines(path, context.get_encoding(path))))
    dates = _convert_dates([header for header, _ in messages])
    rows = []
    for header, lines in messages:
        sender = _SENDER.match(lines[0])
        if sender and (text := _extract_text("\n".join(lines)[sender.end() :], _SYSTEM_MARK in header["marks"])):
            sender_name = " ".join(sender[1].translate(_DIRECTION_MARKS).lstrip("~").split())
            rows.append([sender_name, dates[header["date"]], " ".join(header["time"].split()), text])
    if skipped_count := len(messages) - len(rows):
        context.warning_messages.append(
            f"{path}: skipped {format_count(skipped_count, 'WhatsApp message')} without text of a sender, such as "
            "notices, attachments and deleted messages."
        )
    return Table(str(path), ["sender", "date", "time", "text"], iter(rows))


def _find_header_pattern(lines: list[str]) -> re.Pattern[str] | None:
    return next((pattern for line in lines for pattern in _HEADER_PATTERNS if pattern.match(line)), None)


def _split_messages(lines: Iterable[str]) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Yield each header with the lines of its message. The list of lines is complete after the next iteration."""
    pattern = None
    message_lines: list[str] = []
    for line in lines:
        pattern = pattern or _find_header_pattern([line := line.lstrip()])
        if pattern and (header := pattern.match(line)):
            message_lines = [line[header.end() :].rstrip("\n")]
            yield header, message_lines
        else:
            message_lines.append(line.rstrip("\n"))


def _extract_text(body: str, has_attachment: bool) -> str:
    if body.startswith(_SYSTEM_MARK):
        return ""
    if has_attachment:  # a caption, or a file name, precedes the placeholder
        body = re.sub(r"\A[^\n]{1,200}\.\w{2,4}(?: • .*)?\s*\Z", "", body.partition(_SYSTEM_MARK)[0])
    text = _PLACEHOLDER.sub("", body.translate(_DIRECTION_MARKS).strip()).strip()
    return "" if _NOTICE.fullmatch(text) else text


def _convert_dates(headers: list[re.Match[str]]) -> dict[str, str]:
    """Return the ISO form of each date. If the order of day and month is ambiguous, the dates remain as exported."""
    texts = {header["date"]: header["date"].translate(_DIRECTION_MARKS) for header in headers}
    # Of the orders that parse every date, select the one with the fewest steps backward in time.
    candidates: dict[str, tuple[int, list[str]]] = {}
    for order in DATE_ORDERS:
        dates = [str(parse_date(text, order) or "") for text in texts.values()]
        if all(dates) and (order != "ymd" or not candidates):
            candidates[order] = sum(later < earlier for earlier, later in pairwise(dates)), dates
    orders = [order for order, (count, _) in candidates.items() if count == min(candidates.values())[0]]
    if len(orders) == 2 and candidates["dmy"] != candidates["mdy"]:
        is_us_format = all(re.fullmatch(r"[1-9]\d?/[1-9]\d?/\d\d", text) for text in texts.values())
        if is_us_format and headers[0]["time"].endswith(("AM", "PM")):
            orders = ["mdy"]
        elif "." not in headers[0]["date"]:  # points occur only with the day first
            return texts
    return dict(zip(texts, candidates[orders[0]][1], strict=True)) if orders else texts
