// Compare any two ranges of periods, or any two groups. The parameters `a` and `b` are group indices, as in 0-3.

// Return an inclusive range [first, last], or null if `value` is no range of `column`.
function parseRange(value, column) {
  const [, first, last = first] = value.match(/^(\d+)(?:-(\d+))?$/) ?? [];
  const isValid = first in column.sizes && last in column.sizes && (column.is_ordered || first === last);
  return isValid && Number(first) <= Number(last) ? [Number(first), Number(last)] : null;
}

function getDefaultRanges(column) {
  const last = column.is_ordered ? column.labels.findLastIndex(Boolean) : Math.min(1, column.sizes.length - 1);
  return column.change?.periods ?? [0, Math.max(last, 0)].map((group) => [group, group]);
}

function createSelect(label, options, selectedIndex, handleChange) {
  const select = createElement("select");
  select.append(...options.map((option, index) => new Option(option, index, false, index === selectedIndex)));
  select.onchange = () => handleChange(select.selectedIndex);
  return createElement("label", label, select);
}

function buildComparisonView(columnIndex, parameters) {
  const column = mentions.columns[columnIndex];
  const defaults = getDefaultRanges(column);
  const ranges = [parameters.a, parameters.b].map((value, i) => (value ? parseRange(value, column) : [...defaults[i]]));
  if (ranges.includes(null)) return null;
  const results = createElement("section.panel", { id: "comparison" }, renderComparison(column, ranges));
  const labels = column.sizes.map((_, group) => getGroupLabel(column, group));
  const createRangeSelector = (range, rangeIndex) => {
    const createBoundSelect = (bound, label) =>
      createSelect(label, labels, range[bound], (group) => {
        range[bound] = group;
        if (range[0] > range[1] || !column.is_ordered) range.fill(group);
        selector.querySelectorAll("select").forEach((select, i) => (select.selectedIndex = range[i]));
        updateParameters({ a: ranges[0].join("-"), b: ranges[1].join("-") });
        results.replaceChildren(...renderComparison(column, ranges));
      });
    const name = "AB"[rangeIndex];
    const selects = column.is_ordered
      ? [createBoundSelect(0, [createElement("b", name), text.range_start]), createBoundSelect(1, text.range_end)]
      : [createBoundSelect(0, createElement("b", name))];
    const selector = createElement("div.actions", selects);
    return selector;
  };
  const names = mentions.columns.map(({ name }) => name);
  const columnSelect = createSelect(text.compare_by, names, columnIndex, (i) => (location.hash = `#compare/${i}`));
  const selectors = createElement("div.selectors", columnSelect, ranges.map(createRangeSelector));
  return [createTitle(text.compare, text.compare_lead), selectors, results];
}

const formatDifference = (difference) => `${difference < -0.0005 ? "−" : "+"}${Math.abs(100 * difference).toFixed(1)}`;

function renderComparison(column, ranges) {
  if (ranges[0][0] <= ranges[1][1] && ranges[1][0] <= ranges[0][1]) return [createElement("p.warning", text.overlap)];
  const sumRange = (values, [first, last]) => values.slice(first, last + 1).reduce((sum, value) => sum + value, 0);
  const sizes = ranges.map((range) => sumRange(column.sizes, range));
  const comparisons = mentions.codes.map((code, index) => {
    const counts = column.counts.map((groupCounts) => groupCounts[index]);
    const samples = ranges.map((range, i) => ({ count: sumRange(counts, range), size: sizes[i] }));
    const estimate = estimateDifference(...samples);
    const isSignificant = estimate.low * estimate.high > 0 && computeExactPValue(...samples) < mentions.max_p_value;
    return { code, samples, isSignificant, ...estimate };
  });
  comparisons.sort((a, b) => b.isSignificant - a.isSignificant || Math.abs(b.difference) - Math.abs(a.difference));
  const createCell = (value, detail) => [value, " ", createElement("small", `(${detail})`)];
  const rows = comparisons.map(({ code, samples, isSignificant, difference, low, high }) => [
    code,
    ...samples.map(({ count, size }) => createCell(formatPercent(count / size), formatNumber(count))),
    createCell(formatDifference(difference), `${formatDifference(low)}, ${formatDifference(high)}`),
    createVerdict(isSignificant * Math.sign(difference)),
  ]);
  const headings = sizes.map((size, i) => `${"AB"[i]}: ${formatCount("n_documents", size)}`);
  return [
    createElement("p.note.finding", text.compare_note),
    !comparisons.some(({ isSignificant }) => isSignificant) && createElement("p.finding", text.compare_even),
    createCodeTable([...headings, text.difference, text.verdict], rows),
  ].filter(Boolean);
}
