"""Word segmentation for Japanese, Korean, and the Southeast Asian scripts that are written without spaces."""

import threading
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_install_hint
from topicdice.text.scripts import HANGUL, HIRAGANA, KATAKANA, SOUTHEAST_ASIAN
from topicdice.text.segments import BREAK_MARK

_JAPANESE_CONTENT_TAGS = {"名詞", "動詞", "形容詞", "形状詞"}  # noun, verb, adjective, adjectival noun
_JAPANESE_AUXILIARY_VERBS = {
    "する",
    "いる",
    "ある",
    "なる",
    "くる",
    "いく",
    "できる",
    "出来る",
    "しまう",
    "みる",
    "おる",
}
_JAPANESE_AUXILIARY_VERBS |= {"くれる", "もらう", "くださる", "下さる", "いただく", "頂く", "いたす", "致す", "ござる"}
_JAPANESE_AUXILIARY_VERBS |= {"いう", "言う", "思う", "ない", "無い", "よう", "そう", "みたい"}
_JAPANESE_HONORIFICS = {"さん", "様", "さま", "氏", "たち", "達", "ら", "等"}  # and plural suffixes
_KOREAN_NOUN_TAGS = {"NNG", "NNP", "XR"}  # common noun, proper noun, root
_KOREAN_PREDICATE_TAGS = {"VV", "VA"}  # verb, adjective
_KOREAN_AUXILIARY_STEMS = {
    "하",
    "되",
    "있",
    "같",
    "않",
    "그렇",
    "이렇",
    "어떻",
    "그러",
    "대하",
    "위하",
    "보",
    "가",
    "오",
}
_MAX_RUN_LENGTH = 2000  # characters per call; the analyzers' memory grows with the length of their input
_LOCK = threading.Lock()  # the analyzers have internal buffers


class Segmenter(NamedTuple):
    """A library that splits the runs of one script into words."""

    language_name: str
    extra: str
    modules: tuple[str, ...]
    characters: str  # of the script, as the content of a character class
    split_run: Callable[[str], Iterator[str]]

    def is_installed(self) -> bool:
        return all(map(_has_module, self.modules))

    def build_missing_error(self) -> InputError:
        return InputError(
            t"{self.language_name} text requires a dictionary; {format_install_hint(self.extra)}. "
            t"Alternatively, pass token lists, or separate the words by spaces and set {Parameter('pre_split')}."
        )

    def segment_run(self, run: str) -> str:
        """Return the words of `run`, separated by spaces."""
        if not self.is_installed():
            raise self.build_missing_error()
        chunks = (run[start : start + _MAX_RUN_LENGTH] for start in range(0, len(run), _MAX_RUN_LENGTH))
        with _LOCK:
            return " ".join(word for chunk in chunks for word in self.split_run(chunk))


@cache
def _has_module(name: str) -> bool:
    return find_spec(name) is not None


@cache
def _load_japanese_tagger() -> Any:
    import fugashi
    import unidic_lite

    return fugashi.Tagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc"')


def _split_japanese(run: str) -> Iterator[str]:
    """Return the dictionary form of each content word. Particles remain, since they identify the language."""
    words, is_after_noun = list[str](), False
    for word in _load_japanese_tagger()(run):
        feature = word.feature
        base_form = feature.orthBase or word.surface
        is_content_word = feature.pos1 in _JAPANESE_CONTENT_TAGS and feature.pos2 != "数詞"  # not a numeral
        if is_content_word and base_form not in _JAPANESE_AUXILIARY_VERBS:
            words.append(base_form)
        elif is_after_noun and feature.pos1 == "接尾辞" and word.surface not in _JAPANESE_HONORIFICS:  # 図書 + 館
            words[-1] += word.surface
        else:
            words.append(word.surface if feature.pos1 == "助詞" and len(word.surface) == 1 else BREAK_MARK)
        is_after_noun = is_content_word and feature.pos1 == "名詞" and words[-1] != BREAK_MARK
    return iter(words)


@cache
def _load_korean_analyzer() -> Any:
    from kiwipiepy import Kiwi

    return Kiwi(num_workers=1, load_multi_dict=False)


def _split_korean(run: str) -> Iterator[str]:
    """Yield the nouns without their particles, and the verbs and adjectives in their dictionary form."""
    for token in _load_korean_analyzer().tokenize(run):
        if token.tag in _KOREAN_NOUN_TAGS:
            yield token.form
        elif token.tag[:2] in _KOREAN_PREDICATE_TAGS and token.form not in _KOREAN_AUXILIARY_STEMS:
            yield token.form + "다"
        else:
            yield BREAK_MARK


def _split_with_icu(run: str) -> Iterator[str]:
    from icu4py.breakers import WordBreaker

    # NFKC decomposes the Thai and Lao vowel AM, which the dictionaries contain in its composed form.
    return iter(WordBreaker(run.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3"), "th"))


# Saved rules refer to these keys.
SEGMENTERS = {
    "unidic": Segmenter("Japanese", "ja", ("fugashi", "unidic_lite"), HIRAGANA + KATAKANA, _split_japanese),
    "kiwi": Segmenter("Korean", "ko", ("kiwipiepy",), HANGUL, _split_korean),
    "icu": Segmenter("Thai, Lao, Khmer or Burmese", "th", ("icu4py",), SOUTHEAST_ASIAN, _split_with_icu),
}


def list_installed_segmenters() -> tuple[str, ...]:
    return tuple(name for name, segmenter in SEGMENTERS.items() if segmenter.is_installed())
