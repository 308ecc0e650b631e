// Uses the report's page as a person would, by events, and looks only at the elements and at what is drawn.

const $ = selector => document.querySelector(selector);
const texts = selector => [...document.querySelectorAll(selector)].map(it => it.textContent.trim());
const rowsOf = view =>
  [...document.querySelectorAll(`${view} tr:has(td)`)].map(row => [...row.cells].map(it => it.textContent));

function expect(actual, expected) {
  if (JSON.stringify(actual) !== JSON.stringify(expected))
    throw Error(`${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
}

function press(...keys) {
  for (const key of keys) document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
}

function type(text) {
  document.activeElement.value = text;
  document.activeElement.dispatchEvent(new Event("input"));
}

function clickOn(text, selector) {
  const control = [...document.querySelectorAll(selector)].find(it => it.textContent === text);
  // A real click moves the focus too.
  control.focus({ preventScroll: true });
  control.click();
}

/** The boxes of the last drawing, each with its label. */
let boxes = [];
const pen = CanvasRenderingContext2D.prototype;
for (const [method, note] of Object.entries({
  scale: () => (boxes = []),
  fillRect(x, y, width) {
    boxes.push({ x, y, width, color: this.fillStyle });
  },
  fillText: label => (boxes.at(-1).label = label),
})) {
  const original = pen[method];
  pen[method] = function (...values) {
    note.apply(this, values);
    original.apply(this, values);
  };
}

/** Each box as its label, row, and start and width in percent. */
function picture() {
  const root = boxes.find(it => it.label === "all"),
    rows = [...new Set(boxes.map(it => it.y))].sort((a, b) => a - b);
  const share = pixels => Math.round((100 * pixels) / root.width);
  return boxes.map(it => `${rows.indexOf(it.y)} ${it.label} ${share(it.x - root.x)}+${share(it.width)}`).sort();
}

function point(kind, label) {
  const { x, y } = boxes.find(it => it.label === label),
    corner = $("canvas").getBoundingClientRect();
  $("canvas").dispatchEvent(new MouseEvent(kind, { clientX: corner.x + x + 5, clientY: corner.y + y + 5 }));
}

const isDark = () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128;

/** Of `NESTED` in main.rs. */
function smallProfile() {
  expect(texts("[role=tab]"), ["Flame graph", "Functions", "Indirect calls"]);
  const whole = ["0 all 0+100", "1 lex(int) 60+40", "1 main 0+60", "2 parse() 0+50", "3 lex(int) 0+20"];
  press("Escape");
  expect(picture(), whole);
  point("mousemove", "main");
  expect(texts("#frame > *"), ["main", "600 samples (60.0%) · 100 of them its own"]);
  point("click", "parse()");
  expect(picture(), ["0 all 0+100", "1 main 0+100", "2 parse() 0+100", "3 lex(int) 0+40"]);
  expect(texts("#frame-facts"), ["500 samples (50.0%) · 300 of them its own · inlined in the binary"]);
  press("Escape");
  expect(picture(), whole);
  press("ArrowDown", "ArrowDown", "ArrowUp", "ArrowRight", "ArrowRight", "Enter");
  expect(picture(), ["0 all 0+100", "1 lex(int) 0+100"]);

  press("Escape", "/");
  type("LEX");
  expect(texts("#matches"), ["Matching frames: 2, with 60.0% of the samples"]);
  const marked = boxes.find(it => it.label === "lex(int)").color;
  expect(
    boxes.filter(it => it.color === marked).map(it => it.label),
    ["lex(int)", "lex(int)"],
  );
  press("Enter", "n");
  expect(texts("#frame-facts"), ["200 samples (20.0%) · 200 of them its own · inlined in the binary · match 2 of 2"]);

  press("2");
  expect(rowsOf("#functions"), [["60.0%", "600", "60.0%", "45+", "2", "lex(int)"]]);
  press("Escape");
  const order = () => rowsOf("#functions").map(row => row[5]);
  expect(order(), ["lex(int)", "parse()", "main"]);
  clickOn("Entries", "#functions th button");
  expect(order(), ["lex(int)", "main", "parse()"]);
  clickOn("Entries", "#functions th button");
  expect(order(), ["parse()", "main", "lex(int)"]);
  press("3");
  expect(rowsOf("#indirect"), [["60", "main", "2", "75.0%lex(int)25.0%parse()"]]);
  clickOn("parse()", "#indirect button");
  expect([$("#flame").hidden, $("#indirect").hidden, texts("#frame-name")], [false, true, ["parse()"]]);

  const light = [isDark(), boxes[0].color];
  press("t");
  expect([light[0], isDark(), boxes[0].color === light[1]], [false, true, false]);
}

/** Of walk.dwarf.hybrid.txt, where the figures can be looked up. */
function walk(samples) {
  expect(isDark(), true);
  expect(texts("#kind li"), ["by source lines", "nested calling contexts", "pre-inlined"]);
  clickOn("Pre-inliner", "[role=tab]");
  const decision = (caller, callee) =>
    rowsOf("#decisions")
      .find(row => row[4] === caller && row[6] === callee)
      .slice(1, 6);
  expect(decision("main", "step"), ["inline", "1,460", "0", "main", "3.2"]);
  expect(decision("main", "fib"), ["keep the call", "0", "13", "main", "5"]);

  clickOn("Functions", "[role=tab]");
  clickOn("walk.c:57", "#functions button");
  const line = number =>
    [...document.querySelectorAll(".lines div")].find(it => it.children[1].textContent === `${number}`);
  expect(
    [...line(61).children].map(it => it.textContent.trim().slice(0, 11)),
    ["30", "61", "qsort(table"],
  );
  const heat = number => Number(getComputedStyle(line(number)).backgroundColor.match(/[\d.]+/g)[3]);
  expect([heat(60) > heat(61), heat(61) > 0, heat(63)], [true, true, 0]);

  clickOn("Recording", "[role=tab]");
  const fates = Object.fromEntries(
    rowsOf("#recording").map(([count, , fate]) => [fate, Number(count.replace(",", ""))]),
  );
  expect([fates.used, fates["outside the binary"]], [samples.used, samples.unused.outside_binary]);
}

function markup() {
  const name = "<\/script><img src=x>";
  expect([document.title, texts("h1")], ["<img src=x>", ["<img src=x>"]]);
  press("ArrowDown", "ArrowDown");
  expect([boxes.at(-1).label, texts("#frame-name")], [name, [name]]);
  expect(texts("[role=tab]").length, 6);
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.click();
    expect([tab.textContent, $("section:not([hidden])").innerText.includes(name)], [tab.textContent, true]);
  }
  expect([document.images.length, document.scripts.length], [0, 3]);
}

/** Of 100 functions, each with 1,000 inlinees of one sample, which are drawn as one box until zoomed to. */
function largeProfile() {
  press("Escape");
  expect([texts("#figures dd")[2], boxes.length], ["100,000", 1 + 100 + 100]);
  press("/");
  type("f99_999");
  press("Enter");
  expect([texts("#frame-name"), boxes.length <= 1002], [["f99_999"], true]);
  press("Enter");
  expect(picture(), ["0 all 0+100", "1 f99 0+100", "2 f99_999 0+100"]);
  press("Escape", "2");
  expect([rowsOf("#functions").length, texts("#functions .more")], [200, ["Show more (99,900 left)"]]);
  $("#functions .more").click();
  expect(rowsOf("#functions").length, 1200);
}

/** The rest are of `NESTED` too, unless they say otherwise. */
function steppingAndKeys() {
  const facts = () => texts("#frame-facts")[0].split(" · ").at(-1);
  expect($("#match-next").hidden, true);
  press("/");
  type("lex");
  clickOn("Next", "button");
  expect(facts(), "match 1 of 2");
  clickOn("Next", "button");
  expect(facts(), "match 2 of 2");
  clickOn("Previous", "button");
  expect(facts(), "match 1 of 2");
  for (const control of ["Previous", "Light / dark", "Flame graph"]) {
    clickOn(control, "button");
    const before = facts();
    press("n");
    expect([control, facts() === before], [control, false]);
    press("N");
    expect(facts(), before);
  }
}

const goBack = () => new Promise(done => (addEventListener("popstate", done, { once: true }), history.back()));

async function addressAndBack() {
  press("Escape");
  const whole = picture();
  point("click", "parse()");
  const zoomed = picture();
  press("/");
  type("pars");
  press("Enter", "2");
  expect(location.hash.replace(/&frame=\d+/, ""), "#view=functions&search=pars&zoom=2");
  await goBack();
  expect([$("#flame").hidden, $("#search").value, picture()], [false, "pars", zoomed]);
  await goBack();
  expect([$("#search").value, picture()], ["", whole]);
}

/** Opened at the address that the last scenario reaches. */
function reloaded() {
  expect([$("#functions").hidden, $("#search").value, rowsOf("#functions").length], [false, "pars", 1]);
  press("1");
  expect(picture(), ["0 all 0+100", "1 main 0+100", "2 parse() 0+100", "3 lex(int) 0+40"]);
}

/** Opened at #function=parse(). */
function linkToFunction() {
  expect([texts("#frame-name"), $("#search").value], [["parse()"], "parse()"]);
}

/** Of the large profile. */
async function placeInTable() {
  press("2");
  $("#functions .more").click();
  $("#functions .scroll").scrollTop = 9000;
  clickOn(rowsOf("#functions")[350][5], "#functions button");
  expect($("#functions").hidden, true);
  await goBack();
  expect([rowsOf("#functions").length, $("#functions .scroll").scrollTop], [1200, 9000]);
}

/** Of two functions of one long name, and a warning of two lines. */
function narrowWindow() {
  expect(texts("#verdict b"), ["This profile is not good enough yet."]);
  expect(texts("#advice li")[0].startsWith("Record 2.5 times"), true);
  press("2");
  const names = [...document.querySelectorAll("#functions .name")];
  expect(new Set(names.map(it => it.textContent)).size, 2);
  for (const name of names) {
    const isWhole = name.scrollWidth <= name.clientWidth && name.getBoundingClientRect().right <= innerWidth;
    expect([innerWidth <= 500, isWhole], [true, true]);
  }
  clickOn("Recording", "[role=tab]");
  expect($("#recording .warning").innerText, "one\ntwo");
}

/** Of `dispatch` in page.rs, whose source was edited after the build. */
function callsAndEditedSource() {
  clickOn("Indirect calls", "[role=tab]");
  expect(rowsOf("#indirect"), [["50", "dispatch", "calls.c:5", "60.0%f40.0%g"]]);
  expect($("#indirect-caveat").hidden, true);
  clickOn("Functions", "[role=tab]");
  expect(rowsOf("#functions").find(row => row[5] === "loop")[3], "0+");
  clickOn("calls.c:3", "#functions button");
  expect([$("#source-edited").hidden, document.querySelectorAll(".lines div").length < 10], [false, true]);
}

const redness = label => {
  const probe = new OffscreenCanvas(1, 1).getContext("2d");
  probe.fillStyle = boxes.find(it => it.label === label).color;
  probe.fillRect(0, 0, 1, 1);
  const [red, , blue] = probe.getImageData(0, 0, 1, 1).data;
  return Math.sign(Math.trunc((red - blue) / 30));
};

const byColumn = (view, index) => rowsOf(view).map(row => row[index]);
const shown = share => `${share.toFixed(share < 10 ? 2 : 1)}%`;

/** `json` is what `diff --json` prints. */
function differential(json) {
  press("Escape");
  expect(["up", "same", "down", "fresh", "wrapper"].map(redness), [1, 0, -1, 1, 1]);
  expect(texts("#figures dd").slice(0, 2), [shown(json.work_similarity), shown(json.similarity)]);
  // An option is named only with the command that takes it.
  expect(texts("#advice li").map(text => text.replace(/`.*?`/g, "").includes("--")), [false]);
  clickOn("Changes", "[role=tab]");
  expect(texts("#findings th"), ["Change in share", "Share before", "Share after", "Finding", "Function"]);
  const points = it => it.after - it.before;
  const changes = [...json.hotter, ...json.colder].sort((a, b) => Math.abs(points(b)) - Math.abs(points(a)));
  const cells = it => [`${points(it) > 0 ? "+" : ""}${points(it).toFixed(2)} points`, shown(it.before), shown(it.after)];
  expect(
    rowsOf("#findings").map(row => [...row.slice(0, 3), row[4]]),
    changes.map(it => [...cells(it), it.demangled]),
  );
  expect(byColumn("#findings", 4), ["up", "down", "lost", "fresh"]);
  const [lost] = json.only_before;
  expect(byColumn("#findings", 3)[2].split(" of the samples")[0], `only in before: ${lost.share_of_samples.toFixed(2)}%`);
}

/** `json` is what `check --json` prints. */
function misfitTable(json) {
  expect(texts("#verdict b")[0].split(" ")[0], `${json.fits.toFixed(2)}%`);
  clickOn("What does not fit", "[role=tab]");
  const cells = it => [shown((100 * it.samples) / json.samples), `${it.samples}`, it.cause.replaceAll("_", " "), it.demangled];
  expect(rowsOf("#findings"), json.misfits.map(cells));
}

/** The call of `helper` has moved within `moved`, and takes its samples with it. */
function checked(json) {
  press("Escape");
  expect(["old", "moved", "helper", "sound"].map(redness), [1, 1, 1, 0]);
  point("mousemove", "helper");
  expect(texts("#frame-facts")[0].split(" · ")[1], "400 (40.0%) do not fit: lines moved in moved");
  point("mousemove", "moved");
  expect(texts("#frame-facts")[0].split(" · ").slice(0, 2), ["410 samples (41.0%)", "400 (40.0%) do not fit: lines moved"]);
  misfitTable(json);
  expect(byColumn("#findings", 2), ["lines moved", "gone", "renamed", "unverified"]);
}

/** `json` is what `report --json` prints of a recording that has all it takes. */
function goodRecording(json) {
  expect([texts("#verdict b"), texts("#advice li")], [["This profile is good enough."], json.advice]);
  const number = text => Number(text.replace(/[,+]/g, ""));
  clickOn("Functions", "[role=tab]");
  const listed = rowsOf("#functions").map(row => [number(row[1]), number(row[3])]);
  expect(listed.filter(([samples]) => samples), json.functions.map(it => [it.samples, it.entries]));
  clickOn("Indirect calls", "[role=tab]");
  const calls = json.indirect_calls.map(call => call.targets.reduce((sum, target) => sum + target.calls, 0));
  expect([calls.length > 0, byColumn("#indirect", 0).map(number)], [true, calls]);
}

function missingSource() {
  clickOn("Source", "[role=tab]");
  expect([texts("#source-file")[0].endsWith("walk_more.c (not found)"), texts(".lines .count")], [true, ["5", "70"]]);
}

function themeAndSort() {
  press("t", "2");
  clickOn("Entries", "#functions th button");
  clickOn("Entries", "#functions th button");
  expect(location.hash, "#view=functions&theme=dark&sort=functions.3r");
}

/** Opened at the address that the last scenario reaches. */
function themeAndSortReloaded() {
  expect([isDark(), byColumn("#functions", 5)], [true, ["parse()", "main", "lex(int)"]]);
}

const nextFrames = async () => {
  for (let frame = 0; frame < 3; frame++) await new Promise(done => setTimeout(done, 50));
};

/** Of the large profile, opened at a link to a function that is too narrow to see without zooming. */
async function oneStepEach() {
  const stepsOf = async action => {
    const before = history.length;
    action();
    await nextFrames();
    return history.length - before;
  };
  expect([await stepsOf(() => flame.draw()), /zoom=/.test(location.hash)], [0, true]);
  expect(await stepsOf(() => press("Escape")), 1);
  press("2");
  expect(await stepsOf(() => clickOn("f0_7", "#functions button")), 1);
}

/** Of the large profile. */
function scrolledTable() {
  press("2");
  const scroller = $("#functions .scroll");
  for (const action of [() => clickOn("Function", "#functions th button"), () => (press("/"), type("f1"))]) {
    scroller.scrollTop = 2000;
    action();
    expect(scroller.scrollTop, 0);
  }
}

/** The header alone is higher than this window. */
function verdictAndFactsInANarrowWindow() {
  expect([scrollY, $("#verdict").getBoundingClientRect().top > 0], [0, true]);
  document.body.style.width = "420px";
  press("ArrowDown", "ArrowDown");
  const facts = $("#frame-facts");
  expect([facts.textContent.endsWith("inlined in the binary"), facts.scrollWidth <= facts.clientWidth], [true, true]);
  expect(facts.getBoundingClientRect().bottom <= $("#flame-keys").getBoundingClientRect().top, true);
}

async function run(scenario) {
  // Errors in event handlers do not reach the caller.
  const errors = [];
  addEventListener("error", event => errors.push(event.error));
  try {
    await scenario();
    expect(performance.getEntriesByType("resource").length, 0);
  } catch (error) {
    errors.push(error);
  }
  document.body.textContent = `\nVERDICT: ${errors[0]?.stack.replaceAll("\n", " ") ?? "passed"}\n`;
}
