// The index of all groups and periods, and the view of one of them.

function buildGroupIndexView() {
  const createColumnPanel = (column, index) => {
    const links = column.sizes.map((size, group) => {
      const href = `#group/${index}/${group}`;
      return createElement("a", { href }, getGroupLabel(column, group), createElement("small", formatNumber(size)));
    });
    const counts = { n: formatNumber(links.length), total: formatNumber(column.group_count) };
    const note = links.length < column.group_count && createNote(formatMessage("groups_cut", counts));
    return createPanel(`column-${index}`, column.name, note, createElement("p.chips", links));
  };
  return [createTitle(text.groups, text.groups_lead), ...mentions.columns.map(createColumnPanel)];
}

function buildGroupView(columnIndex, group) {
  const column = mentions.columns[columnIndex];
  const [size, counts, directions] = [column.sizes[group], column.counts[group], column.directions[group]];
  const otherSize = mentions.documents - size;
  const createRow = (index) => {
    const [code, count] = [mentions.codes[index], counts[index]];
    const href = formatFragment(`documents/${code.topics[0]}`, { scope: "mentions", group: `${columnIndex}.${group}` });
    return [
      code,
      createElement("a", count && code.topics.length ? { href } : {}, formatNumber(count)),
      formatPercent(count / size),
      otherSize ? formatPercent((code.count - count) / otherSize) : "–",
      createVerdict(directions[index]),
    ];
  };
  const rows = [...counts.keys()].sort((first, second) => counts[second] - counts[first]).map(createRow);
  const facts = [
    [text.group_size, formatNumber(size)],
    [text.part_of_all, formatPercent(size / mentions.documents)],
  ];
  const getFragment = (other) => other in column.sizes && `#group/${columnIndex}/${other}`;
  const otherGroup = group ? group - 1 : 1;
  const comparison = formatFragment(`compare/${columnIndex}`, { a: otherGroup, b: group });
  return [
    createBreadcrumbs("#groups", text.back_to_groups, createStepLinks(getFragment(group - 1), getFragment(group + 1))),
    createHeader(column.name, getGroupLabel(column, group), facts),
    createPanel(
      "group-topics",
      text.group_topics,
      createNote(text.group_note),
      !directions.some(Boolean) && createElement("p.finding", text.group_even),
      createCodeTable([text.mentions, text.in_group, text.in_others, text.difference], rows),
      column.sizes.length > 1 && createElement("p.actions", createButton(comparison, text.compare_group)),
    ),
  ];
}
