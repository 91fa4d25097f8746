// A study's trials: the score against each parameter, and a table.

const kTrialStates = ["pruned", "done"];

function trialPlot(study, trials, title, x, alongOf, { choose, best, frontier }) {
  // A trial lacks the parameters of the choices that it did not draw.
  const points = trials.map((trial) => ({ trial, along: alongOf(trial) }))
    .filter(({ along }) => Number.isFinite(along));
  const pixels = (place, keep) => points.filter(({ trial }) => keep(trial))
    .map(({ trial, along }) => place(along, trial.value));
  const size = points.length > 1000 ? "dots dense" : "dots";
  const marks = (place) => [
    kTrialStates.map((status) => svg("path", {
      class: `${size} ${status}`,
      d: dots(pixels(place, (trial) => trial.status === status)),
    })),
    frontier && svg("path", { class: "line best", d: trace(frontier.map((at) => place(...at))) }),
    svg("path", { class: "dots best", d: dots(pixels(place, (trial) => trial.trial === best)) }),
  ];
  const nearest = (place, ...pixel) => {
    const distance = ({ trial, along }) => {
      const [across, down] = place(along, trial.value);
      return Math.hypot(across - pixel[0], down - pixel[1]);
    };
    const point = points[indexOfLeast(points, distance)];
    if (!point || distance(point) > 30) return null;
    const { trial, along } = point;
    const params = Object.entries(trial.params).map(([name, value]) => `${name} = ${shownValue(value)}`);
    const headline = `trial ${trial.trial}, ${trial.status}: ${number(trial.value, 6)}`;
    return { at: place(along, trial.value), lines: [headline, params], choose: () => choose(trial) };
  };
  const y = linearAxis(extent([trials.map((trial) => trial.value)]), { margin: 0.06 });
  return plot({ title, x, y, marks, nearest });
}

function parameterCard(study, trials, { name, log, low, high, choices }, options) {
  const title = `${study.metric} against ${name}`;
  if (!choices) {
    const isWhole = trials.every((trial) => Number.isInteger(trial.params[name] ?? 0));
    const x = log ? logAxis([low, high])
      : isWhole ? countAxis([low, high], 0.04) : linearAxis([low, high], { margin: 0.04 });
    const drawn = trialPlot(study, trials, title, x, (trial) => trial.params[name], options);
    return plotCard(name, log && "log scale", drawn);
  }
  const places = new Map(choices.map((choice, index) => [JSON.stringify(choice), index]));
  // Spread by the golden ratio, so that trials of one choice do not hide each other.
  const along = (trial) =>
    places.get(JSON.stringify(trial.params[name])) + (((trial.trial * 0.618034) % 1) - 0.5) / 2;
  const x = choiceAxis(choices.map(shownValue));
  return plotCard(name, "", trialPlot(study, trials, title, x, along, options));
}

/** The corners of the line that shows the best finished trial so far. */
function frontierOf(study, trials) {
  const corners = [];
  for (const { trial, value, status } of trials) {
    const before = corners.at(-1)?.[1];
    const isWorse = study.mode === "max" ? value <= before : value >= before;
    if (status !== "done" || isWorse) continue;
    corners.push(...(corners.length ? [[trial, before]] : []), [trial, value]);
  }
  return corners.length ? [...corners, [trials.at(-1).trial, corners.at(-1)[1]]] : [];
}

function scoreCards(study, trials, options) {
  const scored = trials.filter((trial) => trial.value !== null);
  if (scored.length === 0) return empty("None of these trials has a score yet.");
  const title = `${study.metric} by trial`;
  const history = trialPlot(study, scored, title, countAxis([0, study.begun - 1], 0.02),
    (trial) => trial.trial, { ...options, frontier: frontierOf(study, scored) });
  const keys = legend(["done", "done"], ["pruned", "pruned"], ["best", "best"]);
  const others = study.space.map((parameter) => parameterCard(study, scored, parameter, options));
  return [plotCard(title, keys, history, true), html("div.plots.parameters", {}, others)];
}

function trialColumns(study, linkOf, chosen) {
  const plain = (title, key, cell, kind = "number") =>
    ({ title, kind, key: (trial) => trial[key], cell: (trial) => cell(trial[key], trial) });
  const named = (trial) => html(trial === chosen ? "mark" : "span", {}, linkOf(trial));
  return [
    plain("Trial", "trial", named),
    plain("Status", "status", badge, null),
    plain(study.metric, "value", (value) => number(value, 6)),
    ...study.space.map(({ name, choices }) => ({
      title: name,
      kind: choices ? null : "number",
      key: (trial) => trial.params[name] ?? null,
      cell: (trial) => shownValue(trial.params[name]),
    })),
    plain("Reports", "iterations", (count) => count > 0 && whole(count)),
    plain("Time", "seconds", (seconds) => seconds > 0 && duration(seconds)),
    plain("Host", "host", (host, { device }) => [host, device && `, GPU ${device}`], "quiet"),
    plain("Error", "error", (error) => error, "remark"),
  ];
}

/** Without a chosen column, as `rollq tune` lists them: running, then the best. */
function sortedTrials(study, trials, column, direction) {
  const rank = (trial) => ["running", "done", "pruned", "failed", "stopped"].indexOf(trial.status);
  const sign = study.mode === "max" ? -1 : 1;
  if (!column) return trials.toSorted((a, b) => rank(a) - rank(b) || sign * (a.value - b.value));
  const order = (a, b) => (a === null) - (b === null) || direction * (a < b ? -1 : a > b ? 1 : 0);
  return trials.toSorted((a, b) => order(column.key(a), column.key(b)));
}

function trialTable(linkOf) {
  let [study, trials, sortBy, direction, chosen] = [null, [], -1, 1, -1];
  const rows = html("div");
  const pages = pager(() => draw());
  const sorted = () => sortedTrials(study, trials, trialColumns(study)[sortBy], direction);
  const sort = (index) => {
    [sortBy, direction] = [index, index === sortBy ? -direction : 1];
    pages.goTo(0);
    draw();
  };
  const draw = () => {
    const columns = trialColumns(study, linkOf, chosen);
    const head = (column, index = columns.indexOf(column)) => html("button",
      { onclick: () => sort(index) }, column.title, index === sortBy && (direction > 0 ? " ↑" : " ↓"));
    rows.replaceChildren(table(columns, pages.of(sorted()), head));
  };
  const node = section(["Trials", pages], rows);
  node.update = (...fresh) => {
    [study, trials] = fresh;
    draw();
  };
  node.choose = (trial) => {
    chosen = trial.trial;
    pages.goTo(sorted().indexOf(trial));
    draw();
    rows.querySelector("mark").scrollIntoView({ block: "center" });
  };
  return node;
}

function studySections(id, hasJob) {
  let [study, best, status] = [null, null, "all"];
  const linkOf = (trial) => {
    const job = `${id.replace(/^study/, "trial")}-${trial * study.seeds}`;
    return hasJob(job) ? jobLink(job, trial) : trial;
  };
  const [cards, listing] = [html("div"), trialTable(linkOf)];
  const draw = () => {
    const trials = study.trials.filter((trial) => status === "all" || trial.status === status);
    const sample = study.trials.length < study.begun && empty(`These are ${whole(study.trials.length)}
      of ${whole(study.begun)} trials: the best, the running ones and an even sample of the rest.`);
    cards.replaceChildren(...present([scoreCards(study, trials, { choose: listing.choose, best }), sample]));
    listing.update(study, trials);
  };
  const states = switcher(["all", "running", "done", "pruned", "failed"], status, (name) => {
    status = name;
    draw();
  });
  const node = html("div", { hidden: "" }, section(["Scores", states], cards), listing);
  node.update = (details, job) => {
    [study, best] = [details.study, job.best?.trial];
    node.hidden = !study;
    if (study) draw();
  };
  return node;
}
