// The view of one word.

function buildWordView(word) {
  const rows = getWordTopics(word).map(([k, perMille]) => createTopicBar(k, perMille / 1000));
  const rest = getWordTopics(word).reduce((remainder, [, perMille]) => remainder - perMille / 1000, 1);
  if (rows.length && rest > 0.005) rows.push(createBar(text.other_topics, createBarFill(rest), formatPercent(rest)));
  const facts = [
    [text.word_count, formatNumber(vocabulary.counts[word])],
    [text.share, formatPercent(vocabulary.shares[word], 3)],
  ];
  return [
    createBreadcrumbs("#overview", text.back),
    createHeader(text.word, vocabulary.words[word], facts),
    createPanel(
      "users",
      text.word_topics,
      createNote(rows.length ? text.word_note : text.no_word_topics),
      createElement("ul.bars.topics", rows),
    ),
  ];
}
