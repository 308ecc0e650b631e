// The figures at the top of the page, and what became of the recording's samples.

function showHeader() {
  document.title = byId("title").textContent = data.title;
  setChildren(
    byId("kind"),
    data.kind.map(text => element("li", {}, text)),
  );
  const { isGood, verdict, nextStep } = data.findings;
  byId("verdict").append(element("b", { className: isGood ? "good" : "warn" }, verdict), " ", nextStep);
  setChildren(
    byId("advice"),
    data.advice.map(text => element("li", {}, text)),
  );
  const sampled = functions.filter(it => it.samples > 0),
    { density, hasEnoughSamples, recording } = data;
  const remark = (className, text) => element("small", { className }, text);
  const figures = [
    ...data.findings.figures,
    ["Samples", grouped(data.samples)],
    ["Functions", grouped(sampled.length)],
    ["Contexts", grouped(sampled.reduce((sum, it) => sum + it.contexts, 0))],
    [
      "Density",
      density.toFixed(1),
      hasEnoughSamples ? remark("good", "enough samples") : remark("warn", "too few samples"),
    ],
  ];
  if (recording?.work) figures.push(["Work in the profile", percent(recording.work.kept, recording.work.total)]);
  else if (recording) figures.push(["Recording used", percent(recording.used, recording.read)]);
  setChildren(
    byId("figures"),
    figures.map(([title, ...value]) => element("div", {}, element("dt", {}, title), element("dd", {}, ...value))),
  );
}

function recordingView() {
  const { work, read, used, unused, lost, objects, warnings } = data.recording,
    view = byId("recording-scroll");
  const addTable = (title, rows, whole) => {
    const table = element("table");
    setChildren(
      table,
      rows.map(([text, samples]) =>
        element(
          "tr",
          {},
          element("td", { className: "number" }, grouped(samples)),
          element("td", { className: "number" }, shareBar(samples, whole)),
          element("td", {}, text),
        ),
      ),
    );
    if (rows.length) view.append(element("h2", {}, title), table);
  };
  if (work) {
    addTable("What became of the recorded work", [["in the profile", work.kept], ...work.losses], work.total);
    addTable("Where the work in other objects was", work.objects, work.total);
  }
  if (read) addTable(`What became of the ${grouped(read)} samples read`, [["used", used], ...unused], read);
  if (!work) addTable("Where the samples outside the binary were", objects, read);
  if (lost) view.append(element("p", {}, `The kernel dropped ${grouped(lost)} more.`));
  if (warnings.length) view.append(element("h2", {}, "The conversion's warnings"));
  for (const text of warnings) view.append(element("p", { className: "faint warning" }, text));
  return { show() {} };
}
