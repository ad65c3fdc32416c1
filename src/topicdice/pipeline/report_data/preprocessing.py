"""The preprocessing steps that the report's methods paragraph lists."""

from topicdice.pipeline.summary import Summary
from topicdice.text.language import NO_LANGUAGE
from topicdice.text.repeats import MAX_SHORT_WORDS
from topicdice.text.vectorizer import Vectorizer


def list_cleaning_steps(vectorizer: Vectorizer, *, is_refreshed: bool) -> list[str]:
    """Return the steps that removed or merged tokens, as keys of the report's localized strings."""
    lexicon, tokenizer, removals = vectorizer.lexicon_, vectorizer.tokenizer_, vectorizer.removals_
    is_cleaned = tokenizer is not None and bool(tokenizer.rules.markup)  # counts and `raw` have no markup rules
    flags = {
        "stripped": is_cleaned,
        "cleaned": is_cleaned and vectorizer.language_ != NO_LANGUAGE,
        "mixed_languages": lexicon.stop_lists,
        "boilerplate": lexicon.boilerplate_hashes,
        "quotes": removals and removals.quote_count,
        "user_stop_words": vectorizer.stop_words is not None and len(list(vectorizer.stop_words)) > 0,
        "sign_offs": removals and removals.signature_word_count,
        "merged": is_cleaned and vectorizer.merge_forms and vectorizer.language_ != "zh" and lexicon.merges,
        "phrases": tokenizer and lexicon.phrases.keys() - lexicon.negation.negators,
        "negations": lexicon.phrases.keys() & lexicon.negation.negators,
        "unrecorded_limits": removals is None and is_cleaned,
        "inherited_stop_words": is_refreshed and is_cleaned,
    }
    return [name for name, is_used in flags.items() if is_used]


def get_applied_limits(vectorizer: Vectorizer, summary: Summary | None) -> dict[str, int]:
    """Return the numeric limits that removed tokens, by the keys of their localized strings."""
    limits = {name: getattr(vectorizer.removals_, name, 0) for name in ("min_df", "max_df", "max_features")}
    limits["long_repeats"] = MAX_SHORT_WORDS if summary and summary.repeats else 0
    return {name: limit for name, limit in limits.items() if limit}
