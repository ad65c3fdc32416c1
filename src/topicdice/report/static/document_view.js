// The view of one document, reached from a topic's typical documents or from its list.

function buildExampleView(k, index) {
  const { examples } = topics[k];
  const steps = createSequenceLinks(index, examples.length, (i) => `#document/${k}/${i}`);
  const breadcrumbs = createBreadcrumbs(`#topic/${k}`, formatMessage("back_to_topic", { topic: k }), steps);
  return [breadcrumbs, ...renderDocument(examples[index], k)];
}

// A typical document has an excerpt with marked words, so it takes precedence over the listed record.
function buildRowView(row, { topic, scope, group }) {
  const findRow = (records) => records?.find((record) => record.row === row);
  const record = findRow(topics[topic]?.examples) ?? findRow(getListedDocuments());
  const k = Number(topic ?? record?.mixture[0][0]);
  const records = record && topics[k] && selectDocuments(k, { scope, group })?.records;
  if (!records) return null;
  const index = records.findIndex((other) => other.row === row);
  const getFragment = (i) => formatFragment(`row/${records[i].row}`, { topic: k, scope, group });
  const page = index >= PAGE_SIZE ? Math.floor(index / PAGE_SIZE) + 1 : null;
  const breadcrumbs = createBreadcrumbs(
    formatFragment(`documents/${k}`, { scope, group, page }),
    formatMessage("back_to_list", { topic: k }),
    index >= 0 && createSequenceLinks(index, records.length, getFragment),
  );
  return [breadcrumbs, ...renderDocument(record, k)];
}

function createSequenceLinks(index, length, getFragment) {
  const position = formatMessage("position", { index: formatNumber(index + 1), total: formatNumber(length) });
  const links = createStepLinks(index > 0 && getFragment(index - 1), index + 1 < length && getFragment(index + 1));
  return [createElement("span.note", position), ...links];
}

function renderDocument(record, k) {
  const share = getTopicShare(record, k);
  const facts = [
    [formatMessage("document_share", { topic: k }), share ? formatPercent(share) : null],
    [text.document_tokens, record.tokens && formatNumber(record.tokens)],
  ];
  const copiesNote = record.copies > 1 && createNote(describeCopies(record));
  return [
    createHeader(`${text.document} · ${describeRow(record)}`, getDocumentTitle(record), facts, copiesNote),
    createHalves([createMixturePanel(record), createMetadataPanel(record)], [record.text && createTextPanel(record)]),
  ];
}

const getColorClass = (slot) => (slot >= 0 ? `ink c${slot}` : "ink");

function createMixturePanel(record) {
  const rows = record.mixture.map(([topic, share]) => createTopicBar(topic, share));
  const rest = record.rest ?? record.mixture.reduce((remainder, [, share]) => remainder - share, 1);
  if (rest > 0.002) rows.push(createBar(text.other_topics, createBarFill(rest), formatPercent(rest)));
  rows.forEach((row, slot) => (row.className = getColorClass(slot < record.mixture.length ? slot : -1)));
  return createPanel("mixture", text.mixture, createNote(), createElement("ul.bars.topics", rows));
}

function createTextPanel(record) {
  const isExcerpt = record.text.startsWith("… ") || record.text.endsWith(" …");
  const noticeText = formatMessage("is_excerpt", { row: formatNumber(record.row + 1) });
  const notice = isExcerpt && createElement("p.warning", noticeText);
  if (record.marks === undefined) {
    return createPanel("excerpt", text.document_text, notice, createElement("p.plain", { dir: "auto" }, record.text));
  }
  const colorWord = (surfaceForm, slot, word) => {
    const [topic] = record.mixture[slot] ?? [];
    const title = slot < 0 ? text.other_topics : `${formatMessage("topic", { topic })}: ${topics[topic].name}`;
    const attributes = { class: getColorClass(slot), title, ...(word >= 0 && { href: `#word/${word}` }) };
    return createElement("a", attributes, surfaceForm);
  };
  const words = createElement("p.coloured", { dir: "auto" }, renderExcerpt(record, [0, Infinity], colorWord));
  const note = createNote(record.listed && text.listed_note, text.coloured_note);
  return createPanel("excerpt", text.coloured, note, notice, words);
}

// A column of `by` links to the document's group. Without excerpts the page has only the group's label.
function createMetadataPanel(record) {
  const values = new Map(data.metadata.columns.map((name, i) => [name, record.cells[i]]));
  mentions.columns.forEach((column, index) => {
    const [group, cell] = [record.groups[index], values.get(column.name)];
    if (group < 0 || cell instanceof Node) return;
    const label = cell || getGroupLabel(column, group);
    values.set(column.name, createElement("a", { href: `#group/${index}/${group}` }, label));
  });
  const codeLinks = record.codes.map((code) => createCodeLink(mentions.codes[code]));
  const rows = [...values, [text.mentioned_topics, codeLinks.length ? codeLinks : text.no_mentions]]
    .filter(([, value]) => value)
    .map(([name, value]) =>
      createElement("tr", createElement("th", { scope: "row" }, name), createElement("td", value)),
    );
  const columns = data.metadata.omitted.join(data.comma);
  const note = columns && createNote(formatMessage("metadata_omitted", { columns }));
  return createPanel("metadata", text.metadata, createElement("table", rows), note);
}
