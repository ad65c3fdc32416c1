from collections import Counter

import numpy as np

import topicdice as td
from topicdice.core.doc_topics import DocTopics
from topicdice.report.top_documents import TopDocumentTracker, find_top_documents


def make_batch(values):
    proportions = (values // 4 / 10)[:, None]  # four distinct texts tie at each share
    return DocTopics(list(map(str, values)), np.ones(len(values)), np.zeros(len(values)), proportions), list(
        map(str, values)
    )


def test_batches_and_merges_count_every_copy():
    values = np.random.default_rng(0).integers(0, 40, 600)
    expected = [(document.text, document.copies) for document in find_top_documents(*make_batch(values), 0, 6)]
    assert len(dict(expected)) == 6 and all(copies == (values == int(text)).sum() for text, copies in expected)
    merged = TopDocumentTracker(1, 6)
    for partition in np.split(values, 4):
        tracker = TopDocumentTracker(1, 6)
        for batch, texts in map(make_batch, np.split(partition, 10)):
            tracker.add(batch, texts, lambda row, _, texts=texts: texts[row])
        merged.merge(tracker)
    assert merged.get_records(0) == expected


def test_search_lists_each_text_once_and_a_run_lists_every_document():
    prefix = "late delivery " + "of the " * 30
    texts = ["late delivery"] * 50 + [prefix + "parcel"] * 3 + [prefix + "sofa", "late train", "broken hinge"]
    index = td.SearchIndex("bm25").fit(texts)
    hits = index.search("late delivery", 4)
    assert [(texts[row], hit.copies) for hit in hits for _, _, _, row in [hit]] == list(Counter(texts).items())[:4]
    assert hits[0].to_json()["copies"] == 50 and len(index.run({"q": "late delivery"})["q"]) == len(texts)
