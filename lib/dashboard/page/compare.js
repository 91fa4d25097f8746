// The page of `rollq compare`: groups of runs, with their curves and scores.

const kGroupHues = 6;

function hueOf(index) {
  return `group-${index % kGroupHues}`;
}

function shownInterval({ low, high }, digits = 4) {
  return low === null ? "–" : `${number(low, digits)} to ${number(high, digits)}`;
}

/** `cells` has {name, index, curve} for each group in one environment. */
function bandPlot(title, cells) {
  const along = (curve, key, place) => curve.map((point) => place(point.steps, point[key] ?? point.iqm));
  const marks = (place) => cells.map(({ index, curve }) => svg("g", { class: hueOf(index) },
    svg("path", {
      class: "band",
      d: `${trace([...along(curve, "high", place), ...along(curve, "low", place).reverse()])}Z`,
    }),
    svg("path", { class: index < kGroupHues ? "line" : "line dashed", d: trace(along(curve, "iqm", place)) }),
    curve.length < 30 && svg("path", { class: "dots", d: dots(along(curve, "iqm", place)) })));
  const points = cells.flatMap(({ name, curve }) => curve.map((point) => ({ name, ...point })));
  const nearest = (place, x, y) => {
    const at = (point) => place(point.steps, point.iqm);
    const point = points[indexOfLeast(points, (each) => Math.hypot(at(each)[0] - x, at(each)[1] - y))];
    const lines = [`${point.name}: ${number(point.iqm, 6)}`, shownInterval(point), `${whole(point.steps)} steps`];
    return { at: at(point), lines };
  };
  const values = points.map((point) => [point.low ?? point.iqm, point.high ?? point.iqm]);
  const x = countAxis([0, extent([points.map((point) => point.steps)])[1]]);
  return plot({ title, x, y: linearAxis(extent(values), { margin: 0.05 }), marks, nearest });
}

/** A dot for each run, over the interval and the interquartile mean of its group. */
function runPlot(title, cells) {
  const runs = cells.flatMap((cell, column) => cell.scores.map((run, index) =>
    ({ ...run, cell, along: column + 0.5 * ((index + 0.5) / cell.scores.length - 0.5) })));
  const marks = (place) => cells.map((cell, column) => svg("g", { class: hueOf(cell.index) },
    cell.low !== null && svg("path", { class: "span", d: trace([place(column, cell.low), place(column, cell.high)]) }),
    svg("path", { class: "line", d: trace([place(column - 0.35, cell.iqm), place(column + 0.35, cell.iqm)]) }),
    svg("path", {
      class: "dots",
      d: dots(runs.filter((run) => run.cell === cell).map((run) => place(run.along, run.score))),
    })));
  const nearest = (place, x, y) => {
    const at = (run) => place(run.along, run.score);
    const run = runs[indexOfLeast(runs, (each) => Math.hypot(at(each)[0] - x, at(each)[1] - y))];
    return { at: at(run), lines: [`seed ${run.seed}: ${number(run.score, 6)}`, run.folder, `${whole(run.steps)} steps`] };
  };
  const x = choiceAxis(cells.map((cell) => cell.name.split("/").at(-1)));
  const y = linearAxis(extent([runs.map((run) => run.score)]), { margin: 0.06 });
  return plot({ title, x, y, marks, nearest });
}

function environmentSections({ metric, groups }) {
  const cells = groups.flatMap(({ name, environments }, index) =>
    environments.map((cell) => ({ ...cell, name, index })));
  return [...new Set(cells.map((cell) => cell.env))].map((env) => {
    const own = cells.filter((cell) => cell.env === env);
    return section([env, html("div", {}, legend(...own.map((cell) => [hueOf(cell.index), cell.name])))],
      html("div.compared", {},
        plotCard(`${metric} by steps`, "interquartile mean, 95% interval", bandPlot(metric, own)),
        plotCard("Scores", "a dot for each run", runPlot(`scores in ${env}`, own))));
  });
}

function groupTable({ groups, normalized }) {
  const rows = groups.flatMap((group, index) => [
    { ...group, label: legend([hueOf(index), group.name]) },
    ...(normalized ? group.environments : []).map((cell) => ({ ...cell, label: html("span.quiet.part", {}, cell.env) })),
  ]);
  return table([
    { title: "Group", kind: "name", cell: (row) => row.label },
    { title: "Runs", kind: "number", cell: (row) => row.runs },
    { title: "Mean", kind: "number", cell: (row) => number(row.mean) },
    { title: "Interquartile mean", kind: "number", cell: (row) => number(row.iqm) },
    { title: "95% interval", kind: "number", cell: (row) => shownInterval(row) },
  ], rows);
}

function pairTable({ pairs }) {
  return table([
    { title: "Group", kind: "name", cell: (pair) => pair.group },
    { title: "Against", cell: (pair) => pair.against },
    { title: "Probability", kind: "number", cell: (pair) => number(pair.probability, 2) },
    { title: "95% interval", kind: "number", cell: (pair) => shownInterval(pair, 2) },
    { title: "p-value", kind: "number", cell: (pair) => number(pair.p_value, 2) },
    { title: "Verdict", cell: (pair) => pair.verdict },
  ], pairs);
}

function showComparison(found) {
  const { metric, steps, groups, pairs, notes } = found;
  const keys = [...new Set(groups.flatMap((group) => Object.keys(group.settings)))].sort();
  const settings = groups.map((group) => ({ title: group.name, cell: (key) => group.settings[key] ?? "–" }));
  document.title = "Comparison · rollq";
  document.body.append(
    html("header", {}, html("span.brand", {}, "rollq"), html("span.link"), themeButton()),
    html("main", {},
      html("h1", {}, "Comparison"),
      html("p.quiet", {}, `${metric} ${steps === null ? "at the end of each run" : `at ${whole(steps)} steps`}`),
      notes.map((note) => notice("note", "Note", note)),
      groupTable(found),
      pairs.length > 0 && section("Probability of improvement", pairTable(found)),
      environmentSections(found),
      keys.length > 0 && section("What differs",
        table([{ title: "Key", kind: "name", cell: (key) => key }, ...settings], keys))));
  followPointer();
}
