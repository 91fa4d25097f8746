// Chooses the view, and keeps it up to date.

function liveSource() {
  let listed = new Set();
  const ask = async (path) => {
    const answer = await fetch(path, { signal: AbortSignal.timeout(9000) });
    if (!answer.ok) throw new Error(await answer.text());
    return answer.json();
  };
  return {
    async overview() {
      const overview = await ask("api/overview");
      listed = new Set(overview.jobs.map((job) => job.job));
      return overview;
    },
    job: (id, seen) => ask(`api/job?${new URLSearchParams({ id, seen })}`),
    hasJob: (id) => listed.has(id),
  };
}

function reportSource(pages) {
  const pageOf = (id) => pages.find((page) => page.job.job === id);
  return { home: pages[0].job.job, job: (id) => pageOf(id) ?? {}, hasJob: pageOf };
}

function themeButton() {
  const root = document.documentElement;
  const onclick = () => (root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark");
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => (root.dataset.theme = system.matches ? "dark" : "light");
  system.onchange();
  return html("button", { onclick }, "Light or dark");
}

function start() {
  const pages = JSON.parse(document.getElementById("report").textContent);
  if (pages?.groups) return showComparison(pages);
  const source = pages ? reportSource(pages) : liveSource();
  const [link, trouble, main] = [slot("span.link"), slot("div.trouble"), html("main")];
  const back = html("a", { href: "#" }, pages ? "← The study" : "← All jobs");
  trouble.role = "status";
  document.body.append(
    html("header", {}, html("a.brand", { href: "#" }, "rollq"), back, link, themeButton()), trouble, main);
  followPointer();

  const say = (label, text, broker) => {
    main.classList.toggle("stale", Boolean(text));
    trouble.show([label, text], () => notice("error", label, text));
    link.show([!text, broker], () => [html(text ? "i.failed" : "i.done"), broker]);
  };

  const refresh = async (view) => {
    const overview = await source.overview?.();
    if (overview) {
      const age = overview.time > 0 ? `. This page shows what it held at ${clock(overview.time)}.` : "";
      say("The broker is away:", overview.problem && overview.problem + age, overview.broker);
    }
    return view.isConnected && view.refresh(overview);
  };

  const follow = async (view) => {
    while (view.isConnected) {
      const began = performance.now();
      const hasMore = await refresh(view).catch((error) =>
        say(pages ? "This report cannot be shown:" : "rollq dashboard does not answer:", error.message));
      if (pages) return;
      // A large study is asked for less often, so that the page stays quick.
      const pause = hasMore ? 0 : Math.min(5000, Math.max(1000, 5 * (performance.now() - began)));
      await new Promise((resolve) => setTimeout(resolve, pause));
      // A hidden tab gets no frames, and so asks for nothing.
      await new Promise(requestAnimationFrame);
    }
  };

  const route = () => {
    const id = new URLSearchParams(location.hash.slice(1)).get("job") ?? source.home;
    const view = id === undefined ? overviewView() : jobView(id, source);
    back.hidden = id === source.home;
    main.replaceChildren(view);
    scrollTo(0, 0);
    follow(view);
  };
  addEventListener("hashchange", route);
  route();
}
