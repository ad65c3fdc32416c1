"""Extend the lexicon of a previous model with the words of a new corpus."""

from collections import defaultdict
from collections.abc import Collection

from topicdice.text.forms import compute_word_keys
from topicdice.text.lexicon import Lexicon


def extend_lexicon(
    previous: Lexicon, new: Lexicon, language: str | None, dropped_words: Collection[str] = ()
) -> Lexicon:
    """Return the words of `previous` except `dropped_words`, in order, followed by the words that only `new` has.

    Every form keeps its mapping. With a `language`, a new form of an existing word is mapped to that word.
    """
    words = [word for word in previous.words if word not in dropped_words]
    targets = {word: word for word in words} | {
        form: word for form, word in previous.merges.items() if word not in dropped_words
    }
    stop_words = set(previous.stop_words)

    def compute_keys(forms: list[str]) -> list[str]:
        return compute_word_keys(forms, language) if language else forms

    word_by_key = dict(zip(compute_keys(words)[::-1], words[::-1], strict=True))
    forms_by_word = defaultdict(list)
    for form, word in new.merges.items():
        forms_by_word[word].append(form)
    for word, key in zip(new.words, compute_keys(new.words), strict=True):
        forms = [word, *forms_by_word[word]]
        target = next((targets[form] for form in forms if form in targets), word_by_key.get(key))
        if target is None and not stop_words.isdisjoint(forms):
            stop_words.update(forms)
            continue
        if target is None:
            words.append(target := word)
        for form in forms:
            if form not in stop_words:
                targets.setdefault(form, target)

    phrases = {first: list(second_forms) for first, second_forms in previous.phrases.items()}
    for first, second_forms in new.phrases.items():
        for second in second_forms:
            if f"{first}_{second}" in targets and second not in phrases.setdefault(first, []):
                phrases[first].append(second)
    merges = {form: word for form, word in targets.items() if form != word}
    return Lexicon(
        *(words, merges, phrases, sorted((stop_words | set(new.stop_words)) - targets.keys())),
        negation=new.negation if new.negation.negators else previous.negation,
        stop_lists=previous.stop_lists or new.stop_lists,
        ignored_words=[word for word in previous.ignored_words if word in targets],
        boilerplate_hashes=tuple(sorted({*previous.boilerplate_hashes, *new.boilerplate_hashes})),
    )
