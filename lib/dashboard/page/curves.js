// A job's learning curves.

const kAxisKeys = { steps: "steps", updates: "updates", time: "times" };

function curveMarks(curve, place) {
  const along = (values) => values.map((value, index) => place(curve.along[index], value));
  const band = curve.low && `${trace([...along(curve.high), ...along(curve.low).reverse()])}Z`;
  return svg("g", { class: curve.group },
    band && svg("path", { class: "band", d: band }),
    svg("path", { class: "line", d: trace(along(curve.mean)) }),
    curve.mean.length < 30 && svg("path", { class: "dots", d: dots(along(curve.mean)) }));
}

function pointOfCurves(curves, place, x, y) {
  const candidates = curves.map((curve) => {
    const index = indexOfLeast(curve.along, (along) => Math.abs(place(along, 0)[0] - x));
    return { curve, index, at: place(curve.along[index], curve.mean[index]) };
  });
  const found = candidates[indexOfLeast(candidates, ({ at }) => Math.hypot(at[0] - x, at[1] - y))];
  if (!found) return null;
  const { curve, index, at } = found;
  const [low, high] = [curve.low?.[index], curve.high?.[index]];
  const where = curve.times[index] > 0
    ? `update ${whole(curve.updates[index])}, ${whole(curve.steps[index])} steps`
    : `step ${whole(curve.steps[index])}`;
  const range = low !== high && `from ${number(low)} to ${number(high)}`;
  return { at, lines: [`${curve.title}: ${number(curve.mean[index], 6)}`, range, where] };
}

function curveCard(title, curves, axis, isWide) {
  const range = extent(curves.map((curve) => curve.along));
  const values = curves.flatMap((curve) => (curve.low ? [curve.low, curve.high] : [curve.mean]));
  const drawn = plot({
    title,
    x: axis === "time" ? timeAxis(range) : countAxis(range),
    y: linearAxis(extent(values), { margin: 0.05 }),
    marks: (place) => curves.map((curve) => curveMarks(curve, place)),
    nearest: (...where) => pointOfCurves(curves, ...where),
  });
  const aside = curves.length > 1
    ? legend(...curves.map((curve) => [curve.group, `${curve.group} ${number(curve.last)}`]))
    : number(curves[0].last);
  return plotCard(title, aside, drawn, isWide);
}

/** Returns first, then each other metric. */
function curveCards(details, axis, filter) {
  const start = extent(details.metrics.curves.map((curve) => curve.times))[0];
  const prepare = (group, prefix) => (curve) => ({
    ...curve,
    group,
    title: prefix + curve.name,
    along: curve[kAxisKeys[axis]].map((value) => (axis === "time" ? value - start : value)),
  });
  const curves = [
    ...details.metrics.curves.map(prepare("training", "")),
    ...details.evaluations.curves.map(prepare("evaluation", "evaluation/")),
  ].filter((curve) => curve.title.toLowerCase().includes(filter));
  const returns = curves.filter((curve) => curve.name === "return_mean");
  const others = curves.filter((curve) => !returns.includes(curve));
  if (curves.length === 0) return empty("No metric has such a name.");
  return [
    html("div.plots", {},
      returns.length > 0 && curveCard("return_mean", returns, axis, true),
      others.map((curve) => curveCard(curve.title, [curve], axis, curves.length === 1))),
    (details.metrics.has_more || details.evaluations.has_more) &&
      empty("It has more metrics than this page shows; its folder has them all."),
  ];
}

function curvesSection(kind) {
  let [axis, details] = ["steps", null];
  const cards = html("div");
  const draw = () => cards.replaceChildren(...present([
    curveCards(details, axis, filter.value.toLowerCase())]));
  const filter = html("input", { type: "search", placeholder: "Filter metrics", oninput: draw });
  const axes = kind === "training" && switcher(Object.keys(kAxisKeys), axis, (name) => {
    axis = name;
    draw();
  });
  const node = section([kind === "training" ? "Learning curves" : "Metrics", filter, axes], cards);
  node.hidden = true;
  node.update = (fresh) => {
    details = fresh;
    node.hidden = details.metrics.curves.length + details.evaluations.curves.length === 0;
    draw();
  };
  return node;
}
