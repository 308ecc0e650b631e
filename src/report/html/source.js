// The source of one function at a time, with each line coloured by its count.

for (const listing of data.sources) {
  functions[listing.function].source = { ...listing, place: `${listing.file.split("/").pop()}:${listing.line}` };
}

const source = {
  list: byId("source-list"),
  functions: functions.filter(it => it.source).sort((a, b) => b.samples - a.samples),
  current: null,

  show() {
    const listed = this.functions.filter(it => it.matches || it === this.current);
    const label = it => `${percent(it.samples).padStart(6, "\u00a0")} ${it.name}`;
    setChildren(
      this.list,
      listed.map(it => element("option", { value: it.id, title: it.name }, label(it))),
    );
    this.list.onchange = () => this.open(functions[this.list.value]);
    const wanted = this.current ?? listed[0] ?? this.functions[0];
    this.open(wanted);
    if (this.left?.from === wanted) byId("source-scroll").scrollTop = this.left.top;
  },

  leave() {
    this.left = { from: this.current, top: byId("source-scroll").scrollTop };
  },

  open(it) {
    this.current = it;
    this.list.value = it.id;
    const { file, place, line, text } = it.source,
      counts = new Map(it.source.counts),
      hottest = largestOf([...counts.values()]);
    byId("source-name").textContent = byId("source-name").title = it.name;
    Object.assign(byId("source-file"), { title: file, textContent: text.length ? place : `${file} (not found)` });
    byId("source-edited").hidden = !it.source.edited;
    address.write();
    const offsets = text.length ? [...text.keys()] : [...counts.keys()];
    const rows = offsets.map(offset => {
      const count = counts.get(offset);
      const row = element(
        "div",
        { className: count === 0 ? "never" : "" },
        element("span", { className: "count" }, count === undefined ? "" : grouped(count)),
        element("span", { className: "line" }, line + offset),
        element("span", {}, text[offset] ?? ""),
      );
      // The root keeps lukewarm lines apart from cold ones.
      if (count) row.style.background = `rgb(var(--heat) / ${0.05 + 0.4 * Math.sqrt(count / hottest)})`;
      return row;
    });
    const lines = element("div", { className: "lines" }),
      scroller = byId("source-scroll");
    setChildren(lines, rows);
    scroller.replaceChildren(lines);
    const hottestRow = rows[offsets.findIndex(offset => counts.get(offset) === hottest)];
    scroller.scrollTop = (hottestRow?.offsetTop ?? 0) - scroller.clientHeight / 2;
  },
};
