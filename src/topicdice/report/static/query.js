// Split a search query into terms, and find the words and topics that match them.

const MIN_TOPIC_PER_MILLE = 100; // the minimum P(topic | word), per mille, for a topic to match a word
const MAX_CHINESE_WORD_LENGTH = 8;
const MAX_QUERY_LENGTH = 200;
const HAN = /\p{Script=Han}/u;
const TOKEN = /\p{Script=Han}+|(?:(?!\p{Script=Han})[\p{L}\p{M}\p{N}]|(?<=\p{L})['’](?=\p{L}))+/gu;

let searchIndex; // built at the first search

function buildSearchIndex() {
  const [sources, targets] = vocabulary.variants.map((characters) => [...characters]);
  const variants = new Map(sources.map((character, i) => [character, targets[i]]));
  const normalize = (word) =>
    word
      .normalize("NFKC")
      .toLowerCase()
      .replace(/\p{Script=Han}/gu, (character) => variants.get(character) ?? character)
      .replaceAll("’", "'")
      .replace(/[\s_-]+/g, " ")
      .trim();
  const words = vocabulary.words.map(normalize);
  const forms = new Map(vocabulary.forms.map(([form, word]) => [normalize(form), word]));
  for (const [index, word] of [...words.entries()].reverse()) forms.set(word, index);
  const names = topics.map((topic) => normalize(topic.name));
  return { normalize, words, forms, names, stopWords: new Set(vocabulary.stop_words.map(normalize)) };
}

// Match a prefix of the word or of a phrase component. Chinese has no spaces, so it matches any substring.
const matchesTerm = (word, term) => (HAN.test(term) ? word.includes(term) : ` ${word}`.includes(` ${term}`));

// Return the words that match `surfaceForm`, and for each topic its matching top words, or null if it does not match.
function lookUpTerm(surfaceForm) {
  const term = searchIndex.normalize(surfaceForm);
  const exact = [term, term.replace(/'s$/, "")].map((form) => searchIndex.forms.get(form)).find((word) => word >= 0);
  const prefixMatches = [...searchIndex.words.keys()].filter((word) => matchesTerm(searchIndex.words[word], term));
  const words = new Set(exact === undefined ? prefixMatches : [exact, ...prefixMatches]);
  const wordTopics = exact === undefined ? [] : getWordTopics(exact);
  const mainTopics = wordTopics.filter(([, perMille], i) => !i || perMille >= MIN_TOPIC_PER_MILLE).map(([k]) => k);
  const hits = topics.map((topic, k) => {
    // In a small vocabulary every word is a top word, so it must also be characteristic.
    const isCharacteristic = (i) => 2 * topic.probabilities[i] >= vocabulary.shares[topic.words[i]];
    const topWords = [...topic.ranks.at(-1), ...topic.ranks[data.stop]].filter(isCharacteristic);
    const matchedWords = topWords.map((i) => topic.words[i]).filter((word) => words.has(word));
    if (mainTopics.includes(k)) matchedWords.unshift(exact);
    return matchedWords.length || matchesTerm(searchIndex.names[k], term) || term === String(k) ? matchedWords : null;
  });
  const isStopWord = exact === undefined && [term, term.split("'")[0]].some((form) => searchIndex.stopWords.has(form));
  return { surfaceForm, words: [...words], hits, isStopWord, hasHits: hits.some(Boolean) };
}

// Segment Chinese into the fewest known words. Adjacent characters that are in no word form one segment.
function segmentChinese(run) {
  const characters = [...run];
  const isKnown = (word) => searchIndex.forms.has(word) || searchIndex.stopWords.has(word);
  const paths = [{ cost: 0, segments: [] }]; // the best segmentation of each prefix
  for (let end = 1; end <= characters.length; end++) {
    for (let start = Math.max(0, end - MAX_CHINESE_WORD_LENGTH); start < end; start++) {
      const segment = characters.slice(start, end).join("");
      const cost = paths[start].cost + (isKnown(searchIndex.normalize(segment)) ? 1 : 1 + 2 * (end - start));
      if (cost < (paths[end]?.cost ?? Infinity)) paths[end] = { cost, segments: [...paths[start].segments, segment] };
    }
  }
  return paths.at(-1).segments;
}

// Look up `fragment` whole, so that a phrase, a name or a word such as C++ matches, and else split it further.
function lookUpFragment(fragment, [split, ...finerSplitters]) {
  const term = lookUpTerm(fragment);
  if (!split || (term.hasHits && !term.isStopWord)) return [term];
  return split(fragment).flatMap((part) => lookUpFragment(part, finerSplitters));
}

const SPLITTERS = [
  (query) => query.match(/[^\s,;，、；]+/g) ?? [],
  (chunk) => [chunk.replace(/^["'“‘«(]+|["'”’»).!?:]+$/g, "")].filter(Boolean),
  (chunk) => chunk.match(TOKEN) ?? [],
  (token) => (HAN.test(token) ? segmentChinese(token) : [token]),
];

// Return the terms of `query` that match a topic, and the words that are ignored as too common or as unknown.
function parseQuery(query) {
  searchIndex ??= buildSearchIndex();
  const allTerms = lookUpFragment(query.slice(0, MAX_QUERY_LENGTH), SPLITTERS);
  const terms = allTerms.filter((term) => searchIndex.normalize(term.surfaceForm));
  const listWords = (predicate) => [...new Set(terms.filter(predicate).map((term) => term.surfaceForm))];
  return {
    matches: terms.filter((term) => term.hasHits && !term.isStopWord),
    suggestions: terms.filter((term) => term.words.length && !term.isStopWord).map((term) => term.words),
    commonWords: listWords((term) => term.isStopWord),
    unknownWords: listWords((term) => !term.hasHits && !term.isStopWord),
  };
}
