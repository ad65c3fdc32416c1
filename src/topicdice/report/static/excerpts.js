// The text of documents, in lists and with marked words.

// Render an excerpt from `start` to `end`, in code points. `renderWord` may wrap each in-vocabulary word.
function renderExcerpt(example, [start, end], renderWord) {
  const codePoints = [...example.text];
  const getText = (from, to) => codePoints.slice(from, to).join("");
  const marks = new Int16Array(Uint8Array.from(atob(example.marks), (byte) => byte.charCodeAt(0)).buffer);
  const nodes = [];
  let offset = start;
  for (const [from, to, slot, word, isHighlighted] of splitRecords(marks, 5)) {
    if (from < start || to > end) continue;
    nodes.push(getText(offset, from), renderWord(getText(from, to), slot, word, isHighlighted));
    offset = to;
  }
  return [start > 0 && "… ", ...nodes, getText(offset, end), end < codePoints.length && " …"];
}

const describeCopies = (record) => record.copies > 1 && formatMessage("copies", { n: formatNumber(record.copies) });
const describeRow = (record) => formatMessage("row", { row: formatNumber(record.row + 1) });

// Masked ids are all alike, so the row number replaces them.
const getDocumentTitle = (record) => (record.id && !record.id.includes("[•••]") ? record.id : describeRow(record));

// A number, such as a rating, needs its column's name.
function describeGroup(group, index) {
  const { name, labels, is_ordered: isOrdered, is_time: isTime } = mentions.columns[index];
  return labels[group] && (isOrdered && !isTime ? `${name} ${labels[group]}` : labels[group]);
}

// An item of a list of documents: a link, the document's groups, its share of the topic if known, and `content`.
function createDocumentItem(record, href, share, content) {
  const labels = record.groups.map(describeGroup);
  const details = labels.some(Boolean) || getDocumentTitle(record) !== record.id ? labels : [describeRow(record)];
  const header = createElement(
    "header",
    createElement("a", { href }, getDocumentTitle(record)),
    createElement("span.note", [...details, describeCopies(record)].filter(Boolean).join(" · ")),
    share > 0 && createElement("b", formatPercent(share)),
  );
  return createElement("li", header, content && createElement("p", { dir: "auto" }, content));
}
