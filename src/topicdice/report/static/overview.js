// Search results, sorting, and linked highlighting of the cards and the map.

const MAX_SUGGESTIONS = 8;
const MAX_HITS_PER_TERM = 4;

const indexByTopic = (selector) => Object.fromEntries($$(selector).map((node) => [node.dataset.topic, node]));
const [cards, circles] = [indexByTopic(".card"), indexByTopic("#map a")];
const EMPTY_SEARCH = { matches: [], suggestions: [], commonWords: [], unknownWords: [] };

// Show the topics that match the most terms. A query of only stop words and punctuation filters nothing.
function applySearch() {
  const query = $("#search").value.trim();
  const { matches, suggestions, commonWords, unknownWords } = query ? parseQuery(query) : EMPTY_SEARCH;
  const termCounts = topics.map((_, k) => matches.filter(({ hits }) => hits[k]).length);
  const requiredCount = Math.max(...termCounts, Math.sign(unknownWords.length));
  for (const k of topics.keys()) {
    const matchedWords = [...new Set(matches.flatMap(({ hits }) => hits[k]?.slice(0, MAX_HITS_PER_TERM) ?? []))];
    const line = cards[k].querySelector(".hits");
    line.replaceChildren(...matchedWords.map((word) => createElement("mark", vocabulary.words[word])));
    line.hidden = !matchedWords.length;
    cards[k].hidden = termCounts[k] < requiredCount;
    circles[k]?.classList.toggle("faded", cards[k].hidden);
  }
  const matchCount = termCounts.filter((count) => count >= requiredCount).length;
  const words = suggestions.flatMap((list) => list.slice(0, Math.ceil(MAX_SUGGESTIONS / suggestions.length)));
  const describeIgnored = (key, list) => list.length > 0 && formatMessage(key, { words: list.join(data.comma) });
  const notes = [
    requiredCount < matches.length && text.partial_match,
    describeIgnored("ignored_common", commonWords),
    matchCount > 0 && describeIgnored("ignored_unknown", unknownWords),
    !matchCount && !words.length && formatMessage("not_found", { n: formatNumber(vocabulary.words.length) }),
  ].filter(Boolean);
  const content = [
    createElement("b", formatMessage("found", { n: formatNumber(matchCount), all: formatNumber(topics.length) })),
    words.length > 0 && text.look_up,
    ...[...new Set(words)].map(createWordLink),
    notes.length > 0 && createElement("span.ignored", notes.join(data.space)),
  ];
  $("#found").replaceChildren(...(query ? content.filter(Boolean) : []));
}

function applySortOrder() {
  $("#cards").append(...data.orders[$("#sort").value].map((k) => cards[k]));
}

// Set the controls from the URL. The cards are moved only if necessary, because that resets their focus.
function restoreOverview({ q: query = "", sort }) {
  const order = Object.hasOwn(data.orders, sort) ? sort : "share";
  if ($("#search").value !== query) {
    $("#search").value = query;
    applySearch();
  }
  if ($("#sort").value !== order) {
    $("#sort").value = order;
    applySortOrder();
  }
  inheritedParameters.overview = { q: query, sort };
}

function storeOverviewControls() {
  inheritedParameters.overview = { q: $("#search").value, sort: $("#sort").selectedIndex ? $("#sort").value : null };
  updateParameters(inheritedParameters.overview);
}

function highlightTopic(event) {
  const isEntering = ["pointerover", "focusin"].includes(event.type);
  const k = isEntering ? event.target.closest("[data-topic]")?.dataset.topic : undefined;
  for (const node of $$(".lit")) node.classList.remove("lit");
  for (const node of [cards[k], circles[k]]) node?.classList.add("lit");
  $("#pointed").replaceChildren();
  if (!k) return;
  const share = createElement("b.value", formatPercent(topics[k].share));
  $("#pointed").append(createElement("span.topic", ...createTopicLink(k).children, share));
}

$("#search").oninput = () => {
  applySearch();
  storeOverviewControls();
};
$("#sort").onchange = () => {
  applySortOrder();
  storeOverviewControls();
};
$("#search").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  $("#found a")?.click();
};
for (const type of ["pointerover", "pointerleave", "focusin", "focusout"])
  $(".browse").addEventListener(type, highlightTopic);

for (const spark of $$(".spark")) {
  const column = data.columns[spark.dataset.column];
  if (column.x) spark.append(createSparkline(column, spark.dataset.topics.split(" ")));
}
if (data.history) $("#history").append(createHistoryChart(data.history));
