// The view of one job: training, a study or a program.

const kTimeParts = ["environment", "inference", "queue", "transfer", "learning"];

function studyBar(counts) {
  const parts = ["done", "pruned", "failed", "running"];
  return bar(parts.map((name) => [name, counts[name], `${counts[name]} ${name}`]), counts.trials);
}

function endedTrials({ done, pruned, failed, trials }) {
  return `${whole(done + pruned + failed)} of ${whole(trials)}`;
}

function jobTiles(job) {
  if (job.kind === "program") {
    return tiles(["Exit status", job.exit_status], ["Ran for", duration(job.seconds)],
      ["Attempts", job.attempts], ["Worker", job.worker], ["Host", job.host], ["GPU", job.device]);
  }
  if (job.counts) {
    const { counts, best } = job;
    return tiles([`Best ${job.metric ?? "score"}`, number(best?.value, 6)], ["Best trial", best?.trial],
      ["Trials ended", endedTrials(counts)], ["Running", whole(counts.running)],
      ["Pruned", whole(counts.pruned)], ["Failed", whole(counts.failed)],
      ["Ran for", duration(job.seconds)]);
  }
  return tiles(["Return", number(job.return_mean, 5)], ["Evaluation", number(job.evaluation_return, 5)],
    ["Steps", whole(job.steps)], ["Steps a second", number(job.steps_per_second)],
    ["Updates", whole(job.updates)], ["Trained for", duration(job.seconds)],
    ["Workers", job.status === "running" ? job.workers : null]);
}

function jobFacts(job) {
  return present([
    job.job,
    job.kind,
    job.submitted && `submitted ${date(job.submitted)}`,
    job.status === "running" && job.learner && `on learner ${job.learner}`,
    job.stopped_by && `reached stop.${job.stopped_by}`,
  ]).join(" · ");
}

function jobHeader(job) {
  const params = Object.entries(job.best?.params ?? {});
  return [
    html("div.title", {}, html("h1", {}, job.name || job.job), badge(job.status)),
    html("p.quiet", {}, jobFacts(job)),
    job.command && html("pre.card", {}, job.command),
    notice("error", "Error", job.error),
    notice("waiting", "Waiting", job.waiting),
    notice("note", "Working", job.working),
    (job.notes ?? []).map((note) => notice("note", "Note", note)),
    notice("note", "Not reproducible", job.not_reproducible_because),
    jobTiles(job),
    params.length > 0 && html("p.params", {}, html("span.quiet", {}, "Best parameters"),
      params.map(([name, value]) => html("code", {}, `${name} = ${shownValue(value)}`))),
  ];
}

function timeSplit({ time, bottleneck, advice }) {
  const total = kTimeParts.reduce((sum, part) => sum + (time?.[part] ?? 0), 0);
  if (!(total > 0)) return null;
  const share = (part) => `${part} ${Math.round((100 * time[part]) / total)}%`;
  return section("Where the time goes", html("div.card.split", {},
    bar(kTimeParts.map((part) => [part, time[part], `${duration(time[part])} an update`]), total),
    html("p", {}, legend(...kTimeParts.map((part) => [part, share(part)]))),
    bottleneck && html("p", {}, html("b", {}, `The bottleneck is ${bottleneck}`), advice && `: ${advice}`)));
}

function logLine({ time, text, stderr }) {
  const plain = text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");
  return html(stderr ? "div.stderr" : "div", {}, time > 0 && html("time", { title: date(time) }, clock(time)), plain);
}

/** Keeps to the end of the log, unless the reader has scrolled up. */
function logSection() {
  const [lines, aside] = [slot("div.card.log"), html("span.quiet")];
  const node = section(["Log", aside], lines);
  node.hidden = true;
  node.update = ({ log }) => {
    const isAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 30;
    node.hidden = log.lines.length === 0;
    aside.textContent = log.earlier > 0 ? `without ${whole(log.earlier)} earlier lines` : "";
    lines.show(log, () => log.lines.map(logLine));
    if (isAtEnd) lines.scrollTop = lines.scrollHeight;
  };
  return node;
}

function settingsSection() {
  const node = slot();
  node.update = ({ settings }) => node.show(settings, () => settings &&
    html("details", {}, html("summary", {}, "Settings"), html("pre.card", {}, settings)));
  return node;
}

function jobView(id, source) {
  const [header, reading, split, queues] = [slot(), slot(), slot(), slot()];
  const body = html("div");
  const node = html("div", {}, header, reading, body);
  let [parts, version, details, drawnBest] = [null, "", null, null];

  const show = ({ job, loading, problem, details: fresh }, overview) => {
    document.title = `${job.name || id} · rollq`;
    header.show(job, () => jobHeader(job));
    reading.show([loading, problem], () => problem ? notice("waiting", "Waiting", problem)
      : loading && !overview.problem && notice("note", "Reading", "its history from the broker"));
    if (!parts) {
      const main = job.kind === "study" ? studySections(id, source.hasJob) : curvesSection(job.kind);
      parts = [main, logSection(), settingsSection()];
      body.append(split, parts[0], queues, ...parts.slice(1));
    }
    split.show([job.time, job.bottleneck, job.advice], () => timeSplit(job));
    const own = (overview?.queues ?? []).filter((queue) => queue.job === id && isInUse(queue));
    queues.show(own, () => own.length > 0 && section("Queues", queueTable(own)));
    details = fresh ?? details;
    // The status, which names the best trial, may come later than that trial.
    if (!details || (!fresh && drawnBest === job.best?.trial)) return;
    drawnBest = job.best?.trial;
    for (const part of parts) part.update(details, job);
  };

  node.refresh = async (overview) => {
    const answer = await source.job(id, version);
    if (!node.isConnected) return false;
    version = answer.version ?? version;
    if (answer.job) {
      show(answer, overview);
    } else if (!overview?.problem && !overview?.loading) {
      reading.show("gone", () => notice("note", parts ? "Removed" : "Not found",
        `There is no job ${id} here${parts ? " any more" : ""}.`));
    }
    return Boolean(answer.job && answer.loading && answer.details);
  };
  return node;
}
