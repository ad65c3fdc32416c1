"""Detect the encoding of a text file with chardetng, and select the Python codec that decodes it."""

import codecs
import json
import re
from collections.abc import Iterable
from itertools import chain, islice

from topicdice.core.errors import ErrorCode, InputError, Parameter

BLOCK_BYTES = 2**16
ERROR_HANDLER = "topicdice.windows"

# Detector results and MIME labels denote the Windows supersets, as they do in browsers.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
# chardetng takes its prior as a top-level domain.
_WESTERN_DOMAIN = b"uk"
_DOMAIN_BY_ENCODING = {"cp1252": _WESTERN_DOMAIN, "gb2312": b"cn", "cp950": b"tw", "cp1251": b"ru", "cp932": b"jp"}
_WESTERN_SYMBOLS = frozenset("£¥©®°±µ¼½¾×ï")  # occur alone in English; other code pages have letters there
_MIN_DISTINCT_LETTERS = 2  # that identify another Latin code page than Windows-1252
_CONTROL_BYTE = re.compile(rb"[\x01-\x07\x0e-\x19\x1c-\x1f]")


def _decode_windows_extension(error: UnicodeError) -> tuple[str, int]:
    """Decode what Python's codecs omit: the euro sign of code page 936, and Hong Kong characters in code page 950."""
    if isinstance(error, UnicodeDecodeError):
        data = error.object[error.start : error.start + 2]
        if error.encoding.startswith("gb") and data[0] == 0x80:
            return "€", error.start + 1
        if error.encoding == "cp950":
            return data.decode("big5hkscs"), error.start + 2
    raise error


codecs.register_error(ERROR_HANDLER, _decode_windows_extension)


def check_encoding(name: str) -> str:
    """Return the name of the Python codec for the encoding `name`."""
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise InputError(f"The encoding {name!r} is not known; try utf-8, utf-16, gb18030, big5 or cp1252.") from None
    codec_name = codecs.lookup(name).name
    return _SUPERSETS.get(codec_name, codec_name)


def detect_encoding(blocks: Iterable[bytes], source_name: object, language_sample: str = "") -> str:
    """Return the encoding of the bytes in `blocks`. `language_sample` is text in the expected language."""
    from chardetng_py import EncodingDetector

    blocks = iter(blocks)
    first_block = next(blocks, b"")
    unicode_encoding = json.detect_encoding(first_block)  # by the byte order mark, or the zero bytes of UTF-16
    has_byte_order_mark = unicode_encoding in ("utf-8-sig", "utf-16", "utf-32")
    if not has_byte_order_mark and len(_CONTROL_BYTE.findall(first_block)) > 4 + len(first_block) / 25:
        raise InputError(
            t"{source_name} is a binary file, or text in a rare encoding; save it as UTF-8, or set "
            t"{Parameter('encoding')}.",
            code=ErrorCode.UNREADABLE_FILE,
        )
    if unicode_encoding != "utf-8":
        return unicode_encoding
    non_ascii_blocks = (block for block in chain([first_block], blocks) if not block.isascii())
    sample = next(non_ascii_blocks, b"") + b"".join(islice(blocks, 1))
    detector = EncodingDetector()
    detector.feed(sample, last=False)

    def guess_encoding(domain: bytes | None) -> str:
        return check_encoding(detector.guess(tld=domain, allow_utf8=True).replace("windows-", "cp"))

    encoding = guess_encoding(domain := _select_domain(language_sample))
    if encoding == "utf-8" or _is_damaged_utf8(sample):
        return "utf-8"  # decoding reports the first invalid line
    if domain or encoding == (western_encoding := guess_encoding(_WESTERN_DOMAIN)):
        return encoding
    disputed = set(sample.decode(western_encoding, "ignore")) - set(sample.decode(encoding, "ignore"))
    if disputed <= _WESTERN_SYMBOLS:
        return western_encoding
    if len(disputed) < _MIN_DISTINCT_LETTERS:
        raise InputError(
            t"The encoding of {source_name} could be {encoding} or {western_encoding}; set {Parameter('encoding')}."
        )
    return encoding


def _select_domain(language_sample: str) -> bytes | None:
    """Return the domain of the first legacy encoding that can encode 90% of `language_sample`."""
    for encoding, domain in _DOMAIN_BY_ENCODING.items():
        if len(language_sample.encode(encoding, "ignore").decode(encoding)) > 0.9 * len(language_sample):
            return domain
    return None


def _is_damaged_utf8(sample: bytes) -> bool:
    """Return whether valid multibyte UTF-8 characters far outnumber the invalid bytes."""
    text = sample.decode("utf-8", "replace")
    return len(text) - len(text.encode("ascii", "ignore")) > 5 * text.count("\ufffd")
