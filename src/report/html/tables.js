// Sortable tables: of functions, of indirect calls and of the pre-inliner's decisions.

const ROWS_AT_A_TIME = 200,
  TARGETS_SHOWN = 6;

/** By view, the column that the reader has sorted by, and whether against its usual order. */
const chosenSorts = new Map();

/**
 * A column has a `title`, a `className`, a row's `key` to sort by and its `cell`. A table starts sorted by its first
 * column, and rows that are equal stay in the order in which they were given.
 */
class Table {
  constructor(section, { rows, columns, matches }) {
    Object.assign(this, { section, rows, columns, matches });
    this.headers = columns.map(({ title, className }, index) =>
      element("th", { className, scope: "col" }, element("button", { onclick: () => this.sortBy(index) }, title)),
    );
    this.body = element("tbody");
    this.more = element("button", { className: "more", onclick: () => this.show(this.limit + 5 * ROWS_AT_A_TIME) });
    const table = element("table", {}, element("thead", {}, element("tr", {}, ...this.headers)), this.body);
    this.scroller = element("div", { className: "scroll" }, table, this.more);
    byId(section).append(this.scroller);
  }

  get sort() {
    const chosen = chosenSorts.get(this.section);
    return chosen?.column < this.columns.length ? chosen : { column: 0, isReversed: false };
  }

  /** Sorting by the same column again turns the order round. */
  sortBy(column) {
    chosenSorts.set(this.section, { column, isReversed: column === this.sort.column && !this.sort.isReversed });
    this.show();
    address.write();
  }

  /** Numbers usually descend, and text ascends. */
  sortedRows() {
    const { column, isReversed } = this.sort,
      { key, className } = this.columns[column];
    const direction = className.startsWith("number") === isReversed ? 1 : -1;
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    return this.rows.filter(this.matches).sort((a, b) => direction * (key(a) < key(b) ? -1 : key(a) > key(b) ? 1 : 0));
  }

  /** A hidden element forgets how far it was scrolled. */
  leave() {
    this.place = this.scroller.scrollTop;
  }

  /** Another sort or search starts at the top. */
  show(limit = this.limit) {
    let place = this.place ?? this.scroller.scrollTop;
    const listing = JSON.stringify([this.sort, search.text]);
    if (listing !== this.listing) [place, limit] = [0, ROWS_AT_A_TIME];
    Object.assign(this, { listing, place: null });
    const rows = this.sortedRows();
    const line = row =>
      element("tr", {}, ...this.columns.map(({ className, cell }) => element("td", { className }, cell(row))));
    const nothing = element(
      "tr",
      {},
      element("td", { colSpan: this.columns.length, className: "faint" }, "Nothing matches."),
    );
    setChildren(this.body, rows.length ? rows.slice(0, limit).map(line) : [nothing]);
    this.limit = limit;
    this.more.hidden = rows.length <= limit;
    this.more.textContent = `Show more (${grouped(rows.length - limit)} left)`;
    this.scroller.scrollTop = place;
  }
}

/** A function's name, which leads to its frames if it has any. */
function functionLink(it) {
  const properties = { className: "name", title: it.symbol === it.name ? it.name : `${it.name}\n${it.symbol}` };
  return it.total
    ? element("button", { ...properties, onclick: () => page.showFrames(it) }, it.name)
    : element("span", properties, it.name);
}

const numberColumn = (title, key) => ({ title, className: "number", key, cell: row => grouped(key(row)) });
const functionColumn = (title, of) => ({
  title,
  className: "wide",
  key: row => of(row).name,
  cell: row => functionLink(of(row)),
});
const siteColumn = {
  title: data.probes ? "Probe" : "Line offset",
  className: "short minor",
  key: row => parseFloat(row.site),
  cell: row => row.site,
};

function shareColumn(title, rows, key) {
  const largest = largestOf(rows.map(key));
  return { title, className: "number", key, cell: row => shareBar(key(row), data.samples, largest) };
}

const FORMATS = {
  percent: share => percent(share, 100),
  points: points => `${points < 0 ? "-" : "+"}${Math.abs(points).toFixed(2)} points`,
  count: grouped,
};

/** What `diff` or `check` found. A fall sorts with the rises of its size. */
function findingTable() {
  const rows = data.findings.rows.map(([numbers, what, name, id]) => ({ numbers, what, name, it: functions[id] }));
  const columns = [
    ...data.findings.columns.map(({ title, unit }, index) => ({
      title,
      className: index ? "number minor" : "number",
      key: row => Math.abs(row.numbers[index]),
      cell: row => FORMATS[unit](row.numbers[index]),
    })),
    { title: "Finding", className: "finding", key: row => row.what, cell: row => row.what },
    {
      title: "Function",
      className: "wide",
      key: row => row.name,
      cell: row => (row.it ? functionLink(row.it) : element("span", { className: "name", title: row.name }, row.name)),
    },
  ];
  const matches = row => row.it?.matches ?? row.name.toLowerCase().includes(byId("search").value.trim().toLowerCase());
  return new Table("findings", { rows, columns, matches });
}

function functionTable() {
  const rows = functions.filter(it => it.total > 0);
  const sourceLink = it =>
    it.source ? element("button", { className: "name", onclick: () => page.showSource(it) }, it.source.place) : "";
  const columns = [
    shareColumn("Own", rows, it => it.samples),
    { ...numberColumn("Samples", it => it.samples), className: "number minor" },
    { title: "Total", className: "number", key: it => it.total, cell: it => percent(it.total) },
    {
      title: "Entries",
      className: "number minor",
      key: it => it.entries,
      cell: it => grouped(it.entries) + (it.hasUncountedEntries ? "+" : ""),
    },
    { ...numberColumn("Contexts", it => it.contexts), className: "number minor" },
    functionColumn("Function", it => it),
  ];
  if (data.sources.length)
    columns.push({ title: "Source", className: "short minor", key: it => it.source?.place ?? "~", cell: sourceLink });
  return new Table("functions", { rows, columns, matches: it => it.matches });
}

function indirectCallTable() {
  byId("indirect-caveat").hidden = data.areSurelyIndirect;
  const rows = data.indirect.map(([caller, site, calls, targets]) => ({
    caller: functions[caller],
    site,
    calls,
    targets,
  }));
  const targetList = ({ calls, targets }) => {
    const line = ([id, count]) =>
      element("div", { className: "target" }, shareBar(count, calls), functionLink(functions[id]));
    const others = targets.length - TARGETS_SHOWN;
    const rest = others > 0 ? element("details", {}, element("summary", { className: "faint" }, `${others} more`)) : "";
    if (rest)
      rest.addEventListener("toggle", () => targets.slice(TARGETS_SHOWN).forEach(it => rest.append(line(it))), {
        once: true,
      });
    return element("div", {}, ...targets.slice(0, TARGETS_SHOWN).map(line), rest);
  };
  const columns = [
    numberColumn("Calls", row => row.calls),
    functionColumn("Caller", row => row.caller),
    data.areSurelyIndirect && !data.probes ? { ...siteColumn, title: "Source", key: row => row.site } : siteColumn,
    { title: "Targets", className: "wide", key: row => row.targets.length, cell: targetList },
  ];
  const matches = row => row.caller.matches || row.targets.some(([id]) => functions[id].matches);
  return new Table("indirect", { rows, columns, matches });
}

function decisionTable() {
  const rows = data.decisions.map(([caller, site, callee, inlined, kept, samples]) => ({
    caller: functions[caller],
    site,
    callee: functions[callee],
    inlined,
    kept,
    samples,
    decision: !samples ? "keep the call" : kept ? "inline in some contexts" : "inline",
  }));
  const sum = key => rows.reduce((sum, row) => sum + row[key], 0),
    inlined = rows.filter(row => row.samples).length;
  byId("decisions-summary").textContent =
    `The pre-inliner asks the compiler to inline ${grouped(inlined)} of ` +
    `${grouped(rows.length)} calls in the source, which make ${percent(sum("inlined"), sum("inlined") + sum("kept"))} of the calls that ran.`;
  const decision = row =>
    element("span", { className: !row.samples ? "faint" : row.kept ? "warn" : "good" }, row.decision);
  const columns = [
    shareColumn("Samples inlined", rows, row => row.samples),
    { title: "Decision", className: "finding", key: row => row.decision, cell: decision },
    { ...numberColumn(data.probes ? "Calls inlined" : "Calls inlined (estimate)", row => row.inlined), className: "number minor" },
    { ...numberColumn("Calls kept", row => row.kept), className: "number minor" },
    functionColumn("Caller", row => row.caller),
    siteColumn,
    functionColumn("Callee", row => row.callee),
  ];
  return new Table("decisions", {
    rows,
    columns,
    matches: row => row.caller.matches || row.callee.matches,
  });
}
