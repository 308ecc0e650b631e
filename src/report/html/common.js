// The page's data, and what all views use. Text from the profile only ever enters the page as text nodes.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const functions = data.functions.map(([name, samples, entries, contexts, hasUncountedEntries, symbol, isShared], id) => ({
  id,
  // Functions of one name differ in a hash or a suffix at the end of their symbols.
  name: isShared && symbol ? `${name} #${symbol.replace(/E$/, "").slice(-6)}` : name,
  symbol: symbol ?? name,
  /** No other function has this key. */
  key: isShared && symbol ? symbol : name,
  hasUncountedEntries,
  samples,
  entries,
  contexts,
  total: 0,
  matches: true,
}));

for (const [id, tint, finding] of data.findings.tints) Object.assign(functions[id], { tint, finding });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Like `replaceChildren`, for more of them than a call takes arguments. */
function setChildren(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}

const grouped = new Intl.NumberFormat("en-US").format;

function percent(part, whole = data.samples) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.01 ? "<0.01%" : `${share.toFixed(share < 10 ? 2 : 1)}%`;
}

/** A percentage with a bar, which is full at `largest`. */
function shareBar(part, whole, largest = whole) {
  const bar = element("i");
  bar.style.width = `${largest ? (100 * part) / largest : 0}%`;
  return element("span", { className: "share" }, element("b", {}, percent(part, whole)), element("span", {}, bar));
}

const largestOf = numbers => numbers.reduce((a, b) => Math.max(a, b), 0);

/** Sets each function's `matches`. */
const search = {
  isActive: false,
  /** The one function that matches, if the search is for one. */
  wanted: null,
  /** What is searched for, as text. */
  text: "",
  /** A function matches if its name holds the text, in either case, or if that is its symbol. */
  forText(text) {
    const wanted = text.trim().toLowerCase();
    this.isActive = wanted !== "";
    this.wanted = null;
    this.text = wanted;
    for (const it of functions)
      it.matches = (it.lowerCase ??= it.name.toLowerCase()).includes(wanted) || it.symbol === text.trim();
  },
  forFunction(wanted) {
    this.isActive = true;
    this.wanted = wanted;
    this.text = wanted.key;
    for (const it of functions) it.matches = it === wanted;
  },
};

/** Runs the action that `actionFor(key)` returns, if any. The browser's own shortcuts stay as they are. */
function onKeys(target, actionFor) {
  target.addEventListener("keydown", event => {
    if (event.defaultPrevented) return;
    const action = !event.ctrlKey && !event.metaKey && !event.altKey && actionFor(event.key, event.target);
    if (!action) return;
    event.preventDefault();
    address.inOneStep(action);
  });
}
