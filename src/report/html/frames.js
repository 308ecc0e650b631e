// The flame graph's tree. Frames are numbered depth first; frame 0 is the root, which stands for the whole profile.

const frames = {
  count: data.frames.depth.length + 1,
  function: [null, ...data.frames.function.map(id => functions[id])],
  entered: [0, ...data.frames.entered],
  depth: [0, ...data.frames.depth.map(depth => depth + 1)],
  own: [0, ...data.frames.samples],
  /** For `check`: how many samples in and under a frame do not fit, and why. */
  misfits: new Map(data.findings.misfitFrames.map(([index, samples, why]) => [index + 1, { samples, why }])),

  tint(frame) {
    const misfit = this.misfits.get(frame);
    return misfit ? Math.min(misfit.samples / this.total[frame], 1) : this.function[frame].tint;
  },

  name(frame) {
    return frame ? this.function[frame].name : "all";
  },
  holds(outer, inner) {
    return outer <= inner && inner < this.end[outer];
  },
  matches(frame) {
    return search.isActive && frame !== 0 && this.function[frame].matches;
  },

  /** The nearest frame of the same depth under `within`, to the left (-1) or right (1). */
  beside(frame, step, within) {
    for (let other = frame + step; this.holds(within, other); other += step) {
      if (this.depth[other] === this.depth[frame]) return other;
    }
    return frame;
  },

  /** The matching frames, the widest first, and the samples in and under them. */
  found() {
    const found = [];
    let samples = 0,
      counted = 0;
    for (let frame = 1; frame < this.count; frame++) {
      if (!this.matches(frame)) continue;
      found.push(frame);
      if (frame >= counted) [samples, counted] = [samples + this.total[frame], this.end[frame]];
    }
    return { list: found.sort((a, b) => this.total[b] - this.total[a]), samples };
  },
};

{
  const { count, depth, own } = frames;
  // `end` is the first frame past those under a frame, and `left` the samples to its left.
  const parent = (frames.parent = new Int32Array(count)),
    end = (frames.end = new Int32Array(count));
  const total = (frames.total = Float64Array.from(own)),
    left = (frames.left = new Float64Array(count));
  const lastAtDepth = [0];
  for (let frame = 1; frame < count; frame++) {
    parent[frame] = lastAtDepth[depth[frame] - 1];
    lastAtDepth[depth[frame]] = frame;
  }
  end[0] = count;
  for (let frame = count - 1; frame > 0; frame--) {
    end[frame] ||= frame + 1;
    end[parent[frame]] ||= end[frame];
    total[parent[frame]] += total[frame];
  }
  const nextLeft = new Float64Array(count),
    countedUntil = new Int32Array(functions.length);
  for (let frame = 1; frame < count; frame++) {
    left[frame] = nextLeft[frame] = nextLeft[parent[frame]];
    nextLeft[parent[frame]] += total[frame];
    // Of a function's recursive frames, only the outermost counts towards its total.
    const it = frames.function[frame];
    if (frame >= countedUntil[it.id]) [it.total, countedUntil[it.id]] = [it.total + total[frame], end[frame]];
  }
}
