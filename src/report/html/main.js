// Ties the views together: tabs, the search box, the theme and the keys that work everywhere.

/** By section. Each view that has something to show is made when it is first opened. */
const makers = {
  flame: () => (flame.listen(), flame),
  findings: data.findings.rows.length && findingTable,
  functions: functionTable,
  indirect: data.indirect.length && indirectCallTable,
  decisions: data.decisions && decisionTable,
  source: data.sources.length && (() => source),
  recording: data.recording && recordingView,
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const page = {
  names: Object.keys(makers).filter(name => makers[name]),
  views: {},
  current: "flame",
  /** The theme is the system's until the reader chooses one. */
  chosenTheme: "",

  open(name) {
    const hadFocus = byId(this.current).contains(document.activeElement);
    this.views[this.current]?.leave?.();
    this.current = name;
    for (const other in makers) byId(other).hidden = other !== name;
    for (const other of this.names) {
      byId(`tab-${other}`).setAttribute("aria-selected", other === name);
      byId(`tab-${other}`).tabIndex = other === name ? 0 : -1;
    }
    (this.views[name] ??= makers[name]()).show();
    if (hadFocus) this.focusView();
    address.write();
  },

  refresh() {
    this.views[this.current].show();
    address.write();
  },
  focusView() {
    byId(this.current).querySelector("[tabindex], select, th button").focus({ preventScroll: true });
  },

  showFrames(it) {
    byId("search").value = it.name;
    search.forFunction(it);
    address.inOneStep(() => (this.open("flame"), flame.select(flame.found[0], LEGIBLE)));
  },

  showSource(it) {
    source.current = it;
    this.open("source");
  },

  setSearch(text) {
    search.forText((byId("search").value = text));
    if (search.isActive && !source.current?.matches) source.current = null;
    this.refresh();
  },

  setTheme(chosen) {
    this.chosenTheme = chosen;
    document.documentElement.classList.toggle("dark", chosen ? chosen === "dark" : prefersDark.matches);
    flame.colors && flame.show();
    address.write();
  },

  toggleTheme() {
    this.setTheme(document.documentElement.classList.contains("dark") ? "light" : "dark");
  },
};

function setUpTabs() {
  const tabs = page.names.map(name => {
    const tab = element("button", { id: `tab-${name}`, onclick: () => page.open(name) }, byId(name).dataset.title);
    tab.setAttribute("role", "tab");
    tab.setAttribute("aria-controls", name);
    byId(name).setAttribute("aria-labelledby", tab.id);
    return tab;
  });
  setChildren(byId("tabs"), tabs);
  const step = by => () => {
    const tab = tabs.at((page.names.indexOf(page.current) + by) % tabs.length);
    tab.focus();
    tab.click();
  };
  onKeys(byId("tabs"), key => ({ ArrowLeft: step(-1), ArrowRight: step(1) })[key]);
}

function setUpSearch() {
  const box = byId("search");
  box.oninput = () => page.setSearch(box.value);
  onKeys(
    box,
    key =>
      ({
        Enter: () => (page.focusView(), page.current === "flame" && flame.stepThroughMatches(1)),
        Escape: () => (page.setSearch(""), page.focusView()),
      })[key],
  );
  onKeys(document, (key, target) => {
    if (target === box) return null;
    const name = /^\d$/.test(key) && page.names[key - 1];
    if (name) return () => (page.open(name), page.focusView());
    // The graph's keys work wherever the focus is, but Enter on a button presses that.
    const inGraph = page.current === "flame" && !(key === "Enter" && target.matches("button")) && flame.actionFor(key);
    const everywhere = {
      "/": () => (box.focus(), box.select()),
      t: () => page.toggleTheme(),
      Escape: () => (page.current === "flame" && flame.zoom(0), page.setSearch("")),
    };
    return inGraph || everywhere[key];
  });
}

function setUpTheme() {
  prefersDark.onchange = () => page.setTheme(page.chosenTheme);
  byId("theme").onclick = () => page.toggleTheme();
  page.setTheme("");
}

byId("findings").dataset.title = data.findings.title;
showHeader();
setUpTheme();
setUpTabs();
setUpSearch();
byId("flame-source").hidden = !data.sources.length;
byId("last-view").textContent = page.names.length;
address.follow();
addEventListener("popstate", () => address.follow());
if (page.current === "flame") byId("flame-scroll").focus({ focusVisible: false, preventScroll: true });
