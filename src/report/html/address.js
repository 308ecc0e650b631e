// Keeps what is shown in the page's address, so that reload, Back and a link lead to the same place:
//   #view=flame&search=parse&zoom=12&frame=14      #function=NAME      #view=source&source=NAME
//   #theme=dark&sort=functions.3r                  the fourth column of the functions, in reverse

const address = {
  /** While the page is on its way to another state, it does not write to the address. */
  isHeld: true,

  /** However much `action` changes, Back undoes it at once. */
  inOneStep(action) {
    const wasHeld = this.isHeld;
    this.isHeld = true;
    action();
    this.isHeld = wasHeld;
    this.write();
  },

  /** A new view or zoom is a step that Back undoes. Typing, selecting and sorting are not. */
  write(mayBeStep = true) {
    if (this.isHeld) return;
    const fields = {
      view: page.current === "flame" ? "" : page.current,
      function: search.wanted?.key,
      search: search.wanted ? "" : byId("search").value,
      zoom: flame.zoomed,
      frame: flame.selected,
      source: page.current === "source" && source.current?.key,
      theme: page.chosenTheme,
      sort: [...chosenSorts].map(([view, { column, isReversed }]) => `${view}.${column}${isReversed ? "r" : ""}`).join(" "),
    };
    const next = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)),
      now = new URLSearchParams(location.hash.slice(1));
    if (`${next}` === `${now}`) return;
    const isStep = mayBeStep && ["view", "function", "zoom"].some(field => next.get(field) !== now.get(field));
    history[isStep ? "pushState" : "replaceState"](null, "", `#${next}`);
  },

  follow() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const named = key => functions.find(it => it.key === key) ?? functions.find(it => it.name === key || it.symbol === key);
    const frameIn = field => (frames.function[Number(fields.get(field))] ? Number(fields.get(field)) : 0);
    const wanted = fields.has("function") && named(fields.get("function")),
      withSource = fields.has("source") && named(fields.get("source"));
    this.isHeld = true;
    // An address without a theme or a sort leaves them as they are.
    if (["light", "dark"].includes(fields.get("theme"))) page.setTheme(fields.get("theme"));
    for (const [, view, column, reversed] of (fields.get("sort") ?? "").matchAll(/(\w+)\.(\d+)(r?)/g))
      if (page.names.includes(view)) chosenSorts.set(view, { column: Number(column), isReversed: reversed !== "" });
    byId("search").value = wanted ? wanted.name : (fields.get("search") ?? fields.get("function") ?? "");
    if (wanted) search.forFunction(wanted);
    else search.forText(byId("search").value);
    if (withSource?.source) source.current = withSource;
    [flame.zoomed, flame.selected] = [frameIn("zoom"), frameIn("frame")];
    page.open(page.names.includes(fields.get("view")) ? fields.get("view") : "flame");
    if (page.current === "flame" && flame.selected) flame.select(flame.selected);
    else if (page.current === "flame" && wanted) flame.stepThroughMatches(1);
    this.isHeld = false;
    this.write(false);
  },
};
