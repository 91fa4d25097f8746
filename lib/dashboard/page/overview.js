// The view of a whole broker: its jobs, queues, workers and learners.

function jobProgress(job) {
  if (job.counts) return [`${endedTrials(job.counts)} trials`, job.counts.trials > 0 && studyBar(job.counts)];
  if (job.kind === "program") return job.worker && `on ${job.worker}`;
  return job.steps > 0 && `${whole(job.steps)} steps`;
}

function jobRemark(job) {
  if (job.error) return html("span.wrong", {}, job.error);
  if (job.waiting) return html("span.held", {}, job.waiting);
  if (job.status === "running") return job.notes?.[0] ?? (job.bottleneck && `bottleneck: ${job.bottleneck}`);
  return job.status !== "queued" && !job.fetched && "not fetched yet";
}

function named(name, id) {
  return [html("span.name", { title: name }, name || id), html("small", {}, id)];
}

const kJobColumns = [
  { title: "Job", cell: (job) => jobLink(job.job, named(job.name, job.job)) },
  { title: "Kind", kind: "quiet", cell: (job) => job.kind },
  { title: "Status", cell: (job) => badge(job.status) },
  { title: "Progress", cell: jobProgress },
  { title: "Steps/s", kind: "number", cell: (job) => job.steps > 0 && number(job.steps_per_second) },
  { title: "Score", kind: "number", cell: (job) => number(job.return_mean ?? job.best?.value, 5) },
  { title: "Time", kind: "number", cell: (job) => job.seconds > 0 && duration(job.seconds) },
  { title: "Note", kind: "remark", cell: jobRemark },
];

function isInUse(queue) {
  return queue.waiting + queue.running > 0 || queue.kind === "rollouts";
}

function queueTable(queues) {
  return table([
    { title: "For", cell: ({ job, name }) => (job ? jobLink(job, named(name, job)) : "any job") },
    { title: "Tasks", cell: (queue) => queue.kind.replace("rolloutsspare", "spare rollouts") },
    { title: "Class", cell: (queue) => queue.class },
    { title: "Each needs", cell: (queue) => queue.demand },
    { title: "Priority", kind: "number", cell: (queue) => queue.priority },
    { title: "Waiting", kind: "number", cell: (queue) => whole(queue.waiting) },
    { title: "Running", kind: "number", cell: (queue) => whole(queue.running) },
    { title: "Workers", kind: "number", cell: (queue) => queue.workers },
    { title: "Why they wait", kind: "remark", cell: (queue) => html("span.held", {}, queue.why) },
  ], queues);
}

function load(offered, free) {
  const used = offered - free;
  return offered > 0 && [`${number(used, 3)} of ${number(offered)}`, bar([["running", used]], offered)];
}

function hostWork(host) {
  if (!host.compatible) return html("span.wrong", {}, `incompatible version: rollq ${host.version}`);
  const jobs = new Map();
  for (const task of host.tasks) jobs.set(task.job, [...(jobs.get(task.job) ?? []), task]);
  const lines = [...jobs].map(([job, tasks]) => {
    const kinds = [...new Set(tasks.map((task) => task.kind))].join(", ");
    const still = Math.max(...tasks.map((task) => task.still_seconds));
    return html("div", {}, jobLink(job, job), ` ${tasks.length > 1 ? `${tasks.length} × ` : ""}${kinds}`,
      still >= 5 && html("span.held", {}, `, no progress for ${duration(still)}`));
  });
  return [host.draining && html("span.held", {}, "draining "), lines.length > 0 ? lines : "idle"];
}

const kHostColumns = [
  { title: "Name", cell: (host) => named(host.name, host.host) },
  { title: "Role", kind: "quiet", cell: (host) => host.role },
  { title: "Classes", cell: (host) => host.classes.join(", ") },
  { title: "CPUs in use", cell: (host) => load(host.cpus, host.free_cpus) },
  { title: "GPUs in use", cell: (host) => load(host.gpus, host.free_gpus) },
  { title: "Round trip", kind: "number", cell: (host) => duration(host.round_trip_seconds) },
  { title: "Doing", kind: "remark", cell: hostWork },
];

function overviewTiles({ counts, jobs, queues, workers, learners }) {
  const sum = (list, measure) => list.reduce((total, item) => total + (measure(item) ?? 0), 0);
  const inUse = (key, offered = sum(workers, (host) => host[key])) => offered > 0
    ? `${number(offered - sum(workers, (host) => host[`free_${key}`]), 3)} of ${offered}` : null;
  const running = jobs.filter((job) => job.status === "running");
  return tiles(["Jobs running", whole(counts.running)], ["Jobs queued", whole(counts.queued)],
    ["Steps a second", number(sum(running, (job) => job.steps_per_second))],
    ["Tasks waiting", whole(sum(queues, (queue) => queue.waiting))],
    ["Workers", whole(workers.length)], ["Learners", whole(learners.length)],
    ["Workers' CPUs in use", inUse("cpus")], ["Workers' GPUs in use", inUse("gpus")]);
}

/** A section with one page of a list. */
function listSection(title, whenEmpty, build) {
  let rows = [];
  const content = slot();
  const draw = () => {
    const page = pages.of(rows);
    content.show(page, () => (page.length > 0 ? build(page) : empty(whenEmpty)));
  };
  const pages = pager(draw);
  const node = section([title, pages].flat(), content);
  node.update = (fresh) => {
    rows = fresh;
    draw();
  };
  return node;
}

function overviewView() {
  let last = null;
  const [summary, unlisted, refusal] = [slot(), slot(), slot()];
  const showJobs = () => {
    const words = filter.value.toLowerCase();
    const matches = (job) => `${job.job} ${job.name} ${job.kind} ${job.status}`.toLowerCase().includes(words);
    // A study's own page lists its trials.
    const isEndedTrial = (job) => /^trial-/.test(job.job) && !/running|queued/.test(job.status);
    jobs.update(last.jobs.filter((job) => (words ? matches(job) : !isEndedTrial(job))));
  };
  const filter = html("input", { type: "search", placeholder: "Filter jobs", oninput: showJobs });
  const jobs = listSection(["Jobs", filter], "No jobs. Submit one with rollq train, tune or run.",
    (rows) => table(kJobColumns, rows));
  const queues = listSection("Queues", "No task waits or runs.", queueTable);
  const hosts = listSection("Workers and learners", "No worker or learner is connected.",
    (rows) => table(kHostColumns, rows));
  const node = html("div", { hidden: "" }, summary, jobs, unlisted, queues, refusal, hosts);
  node.refresh = (overview) => {
    last = overview;
    document.title = "rollq";
    node.hidden = overview.time === 0;
    summary.show(overview.time, () => overviewTiles(overview));
    showJobs();
    const more = Object.values(overview.counts).reduce((a, b) => a + b) - overview.jobs.length;
    unlisted.show([more, overview.loading], () => [
      more > 0 && empty(`${whole(more)} more are not listed; rollq status lists all.`),
      overview.loading && notice("note", "Reading", "more jobs from the broker")]);
    queues.update(overview.queues.filter(isInUse));
    queues.hidden = Boolean(overview.queues_problem);
    refusal.show(overview.queues_problem, () =>
      notice("note", "Queues cannot be shown:", overview.queues_problem));
    hosts.update(["worker", "learner"].flatMap((role) =>
      overview[`${role}s`].map((host) => ({ ...host, role }))));
  };
  return node;
}
