// The flame graph. Only the rows in view and the frames wide enough to see are drawn, however many there are.

const ROW = 21,
  MARGIN = 8,
  NARROWEST = 0.6,
  LEGIBLE = 40,
  FONT_SIZE = 11.5;
/** In the order of `Entered` in contexts.rs. */
const ENTERED = [
  { color: "--called", legend: "Not inlined", fact: "" },
  { color: "--inlined", legend: "Inlined in the binary", fact: "inlined in the binary" },
  { color: "--preinlined", legend: "Pre-inliner: inline", fact: "the pre-inliner asks to inline it" },
];

const flame = {
  scroller: byId("flame-scroll"),
  canvas: byId("flame-canvas"),
  zoomed: 0,
  selected: 0,
  found: [],

  /** Catches up with the search and the theme. */
  show() {
    const { list, samples } = frames.found();
    this.found = list;
    byId("matches").textContent = search.isActive
      ? `Matching frames: ${grouped(list.length)}, with ${percent(samples)} of the samples`
      : "";
    const style = getComputedStyle(document.documentElement);
    const read = name => style.getPropertyValue(name).trim();
    const shades = ([hue, saturation, lightness]) =>
      [0, -1, 1, -2, 2].map(step => `hsl(${+hue + 2 * step} ${saturation}% ${+lightness + 1.6 * step}%)`);
    this.colors = { shades: ENTERED.map(it => shades(read(it.color).split(" "))) };
    for (const name of ["match", "match-text", "dimmed", "faint", "frame-text", "text", "hotter", "colder"])
      this.colors[name] = read(`--${name}`);
    for (const id of ["match-previous", "match-next"]) byId(id).hidden = !list.length;
    const present = new Set(frames.entered);
    const legend = data.findings.legend.length
      ? data.findings.legend.map((text, index) => [this.tinted(index ? -1 : 1), text])
      : ENTERED.map((it, kind) => [this.colors.shades[kind][0], it.legend]).filter((_, kind) => present.has(kind));
    setChildren(
      byId("legend"),
      legend.map(([color, text]) => {
        const swatch = element("i");
        swatch.style.background = color;
        return element("li", {}, swatch, text);
      }),
    );
    this.draw();
  },

  /**
   * Calls `visit(frame, x, width)` for the frames that the zoom leaves room for. Siblings only get narrower, so the
   * first that is too narrow stands for all the rest, in a call of `visitRest`.
   */
  forEachVisible(visit, visitRest = () => {}) {
    const { zoomed } = this,
      { parent, total, own, left, end } = frames;
    const width = this.scroller.clientWidth - 2 * MARGIN,
      scale = width / total[zoomed];
    for (let frame = zoomed; frame !== 0;) visit((frame = parent[frame]), MARGIN, width);
    visit(zoomed, MARGIN, width);
    for (let frame = zoomed + 1; frame < end[zoomed];) {
      const x = MARGIN + (left[frame] - left[zoomed]) * scale,
        above = parent[frame];
      if (total[frame] * scale >= NARROWEST) {
        visit(frame, x, total[frame] * scale);
        frame++;
      } else {
        visitRest(frame, x, (left[above] + total[above] - own[above] - left[frame]) * scale);
        frame = end[above];
      }
    }
  },

  draw() {
    const { scroller, canvas } = this,
      ratio = devicePixelRatio;
    let deepest = 0;
    this.forEachVisible(frame => (deepest = Math.max(deepest, frames.depth[frame])));
    byId("flame-extent").style.height = `${(deepest + 2) * ROW + 2 * MARGIN}px`;
    const width = scroller.clientWidth,
      height = scroller.clientHeight,
      top = MARGIN - scroller.scrollTop;
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d");
    pen.scale(ratio, ratio);
    pen.font = `${FONT_SIZE}px ${getComputedStyle(byId("frame-name")).fontFamily}`;
    pen.textBaseline = "middle";
    const letter = pen.measureText("m").width;
    const ifInView = draw => (frame, x, width) => {
      const y = top + frames.depth[frame] * ROW;
      if (y > -ROW && y < height) draw(frame, x, y, width);
    };
    this.forEachVisible(
      ifInView((...box) => this.drawFrame(pen, ...box, letter)),
      ifInView((...box) => this.drawRest(pen, ...box)),
    );
    byId("flame-reset").disabled = this.zoomed === 0;
    byId("flame-source").disabled = !frames.function[this.selected]?.source;
    this.describe(this.selected);
    address.write();
  },

  /** From -1 for the colder colour, through grey, to 1 for the hotter one. */
  tinted(tint = 0) {
    const { hotter, colder, dimmed } = this.colors;
    return `color-mix(in srgb, ${tint < 0 ? colder : hotter} ${Math.round(100 * Math.abs(tint))}%, ${dimmed})`;
  },

  drawFrame(pen, frame, x, y, width, letter) {
    const [fill, ink] = this.colorsOf(frame),
      drawn = width > 3 ? width - 1 : width;
    pen.fillStyle = fill;
    pen.fillRect(x, y, drawn, ROW - 1);
    const name = frames.name(frame),
      room = Math.floor((width - 9) / letter);
    if (room >= 3) {
      pen.fillStyle = ink;
      pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 4, y + ROW / 2, width - 8);
    }
    if (frame === this.selected && frame !== 0) {
      Object.assign(pen, { strokeStyle: this.colors.text, lineWidth: 1.5 });
      pen.strokeRect(x + 0.75, y + 0.75, Math.max(drawn - 1.5, 1), ROW - 2.5);
    }
  },

  drawRest(pen, first, x, y, width) {
    pen.fillStyle = search.isActive || data.findings.legend.length ? this.colors.dimmed : this.colors.shades[frames.entered[first]][0];
    pen.globalAlpha = 0.5;
    pen.fillRect(x, y, width, ROW - 1);
    pen.globalAlpha = 1;
  },

  /** The fill and the text's colour. */
  colorsOf(frame) {
    const { colors } = this;
    if (frames.matches(frame)) return [colors.match, colors["match-text"]];
    if (frame === 0 || search.isActive || frames.depth[frame] < frames.depth[this.zoomed])
      return [colors.dimmed, colors.faint];
    if (data.findings.legend.length) return [this.tinted(frames.tint(frame)), colors["frame-text"]];
    const shades = colors.shades[frames.entered[frame]];
    return [shades[frames.function[frame].id % shades.length], colors["frame-text"]];
  },

  describe(frame) {
    const total = frames.total[frame];
    const facts = [`${grouped(total)} samples (${percent(total)})`],
      misfit = frames.misfits.get(frame);
    if (misfit) facts.push(`${grouped(misfit.samples)} (${percent(misfit.samples)}) do not fit: ${misfit.why}`);
    if (frame !== 0) facts.push(`${grouped(frames.own[frame])} of them its own`, ENTERED[frames.entered[frame]].fact);
    facts.push(frames.function[frame]?.finding);
    const match = this.found.indexOf(frame) + 1;
    if (match) facts.push(`match ${grouped(match)} of ${grouped(this.found.length)}`);
    byId("frame-name").textContent = byId("frame-name").title = frames.name(frame);
    byId("frame-facts").textContent = facts.filter(Boolean).join(" · ");
  },

  frameAt(event) {
    const depth = Math.floor((event.offsetY + this.scroller.scrollTop - MARGIN) / ROW);
    let found;
    this.forEachVisible((frame, x, width) => {
      if (frames.depth[frame] === depth && x <= event.offsetX && event.offsetX < x + width) found = frame;
    });
    return found;
  },

  zoom(frame) {
    this.zoomed = frame;
    this.select(frame);
  },

  /** Zooms and scrolls as far as it takes to see `frame`, at least `pixels` wide. */
  select(frame, pixels = 4) {
    const { scroller } = this;
    const isWideUnder = outer => (frames.total[frame] / frames.total[outer]) * scroller.clientWidth >= pixels;
    if (!frames.holds(frame, this.zoomed)) {
      if (!frames.holds(this.zoomed, frame)) this.zoomed = 0;
      if (!isWideUnder(this.zoomed)) {
        for (this.zoomed = frame; isWideUnder(frames.parent[this.zoomed]);) this.zoomed = frames.parent[this.zoomed];
      }
    }
    this.selected = frame;
    this.draw();
    const top = frames.depth[frame] * ROW,
      lowest = top + 3 * ROW - scroller.clientHeight;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, lowest));
  },

  /** Goes to the next match (1) or the previous one (-1). */
  stepThroughMatches(step) {
    const { found } = this,
      at = found.indexOf(this.selected);
    if (found.length) this.select(found.at((at < 0 ? Math.min(step, 0) : at + step) % found.length), LEGIBLE);
  },

  showSource() {
    const it = frames.function[this.selected];
    if (it?.source) page.showSource(it);
  },

  /** What each key does while the graph is shown. */
  actionFor(key) {
    const at = this.selected,
      isAbove = frames.holds(at, this.zoomed) && at !== this.zoomed;
    const towardsZoomed = () => {
      let frame = this.zoomed;
      while (frames.parent[frame] !== at) frame = frames.parent[frame];
      return frame;
    };
    return {
      ArrowUp: () => this.select(frames.parent[at]),
      ArrowDown: () => this.select(isAbove ? towardsZoomed() : frames.holds(at, at + 1) ? at + 1 : at),
      ArrowLeft: () => this.select(frames.beside(at, -1, this.zoomed)),
      ArrowRight: () => this.select(frames.beside(at, 1, this.zoomed)),
      Enter: () => this.zoom(at),
      n: () => this.stepThroughMatches(1),
      N: () => this.stepThroughMatches(-1),
      s: () => this.showSource(),
    }[key];
  },

  listen() {
    const { scroller, canvas } = this;
    scroller.onscroll = () => this.draw();
    new ResizeObserver(() => scroller.clientWidth && this.draw()).observe(scroller);
    byId("match-previous").onclick = () => this.stepThroughMatches(-1);
    byId("match-next").onclick = () => this.stepThroughMatches(1);
    canvas.onmousemove = event => this.describe(this.frameAt(event) ?? this.selected);
    canvas.onmouseleave = () => this.describe(this.selected);
    canvas.onclick = event => this.zoom(this.frameAt(event) ?? this.zoomed);
    byId("flame-reset").onclick = () => (this.zoom(0), scroller.focus());
    byId("flame-source").onclick = () => this.showSource();
  },
};
