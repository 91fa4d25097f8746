// Elements and numbers. Text enters the page only as text nodes and attributes, never as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

/** `what` is a tag and its classes, as in "td.number". */
function html(what, attributes = {}, ...children) {
  const [tag, ...classes] = what.split(".");
  const node = document.createElement(tag);
  return filled(node, { class: classes.join(" ") || null, ...attributes }, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A part of the page that is built anew only when its data changes, so selections last. */
function slot(what = "div") {
  const node = html(what);
  let shown;
  node.show = (data, build) => {
    const key = JSON.stringify(data);
    if (key === shown) return;
    shown = key;
    node.replaceChildren(...present([build()]));
  };
  return node;
}

function section(title, ...children) {
  const [heading, ...tools] = [title].flat();
  return html("section", {}, html("div.heading", {}, html("h2", {}, heading), tools), children);
}

function empty(text) {
  return html("p.empty", {}, text);
}

/** `kind` is "error", "waiting", "note" or "advice". */
function notice(kind, label, text) {
  return text && html(`p.notice.${kind}`, {}, html("b", {}, label), " ", text);
}

function badge(status) {
  return html("span.badge", { "data-status": status }, status);
}

function tiles(...pairs) {
  const known = pairs.filter(([, value]) => value !== null && value !== undefined);
  return html("div.tiles", {}, known.map(([label, value]) =>
    html("div.tile", {}, html("span", {}, label), html("b", { title: value }, value))));
}

/** `parts` is a list of [class, amount, title]. */
function bar(parts, whole) {
  return html("div.bar", {}, parts.filter(([, amount]) => amount > 0).map(([name, amount, title]) =>
    html(`i.${name}`, { title, style: { width: `${(100 * amount) / whole}%` } })));
}

/** A column is {title, cell, kind}. `head` may replace the content of a column's heading. */
function table(columns, rows, head = (column) => column.title) {
  const line = (row) => html("tr", {}, columns.map((column) =>
    html("td", { class: column.kind }, column.cell(row))));
  return html("div.card.scrolls", {}, html("table", {},
    html("thead", {}, html("tr", {}, columns.map((column) =>
      html("th", { class: column.kind }, head(column))))),
    html("tbody", {}, rows.map(line))));
}

/** Buttons of which one is pressed. */
function switcher(names, chosen, onChoice) {
  const buttons = names.map((name) => html("button", {
    "aria-pressed": String(name === chosen),
    onclick(event) {
      for (const button of buttons) button.ariaPressed = String(button === event.target);
      onChoice(name);
    },
  }, name));
  return html("div.switcher", {}, buttons);
}

const kPageRows = 50;

/** Steps through a long list. `of` gives the rows of the current page. */
function pager(onTurn) {
  let page = 0;
  const label = html("span");
  const button = (text, step) => html("button", {
    onclick() {
      page += step;
      onTurn();
    },
  }, text);
  const [back, forth] = [button("Previous", -1), button("Next", 1)];
  const node = html("div.pager", { hidden: "" }, label, back, forth);
  node.goTo = (row) => (page = Math.floor(row / kPageRows));
  node.of = (rows) => {
    const pages = Math.ceil(rows.length / kPageRows);
    page = Math.max(0, Math.min(page, pages - 1));
    const [first, end] = [page * kPageRows, Math.min(rows.length, (page + 1) * kPageRows)];
    label.textContent = `${whole(first + 1)}–${whole(end)} of ${whole(rows.length)}`;
    [back.disabled, forth.disabled, node.hidden] = [page === 0, page >= pages - 1, pages < 2];
    return rows.slice(first, end);
  };
  return node;
}

function jobLink(id, ...content) {
  return html("a", { href: `#job=${encodeURIComponent(id)}` }, content);
}

function whole(value) {
  return Number.isFinite(value) ? Math.round(value).toLocaleString("en-US") : null;
}

function number(value, digits = 4) {
  if (!Number.isFinite(value)) return null;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e12)) {
    return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  }
  if (size >= 10 ** digits) return whole(value);
  return value.toLocaleString("en-US", { maximumSignificantDigits: digits });
}

function duration(seconds) {
  if (!Number.isFinite(seconds)) return null;
  if (seconds > 0 && seconds < 0.9995) return `${number(seconds * 1000, 3)} ms`;
  if (seconds < 59.95) return `${number(seconds, 3)} s`;
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const total = Math.round(seconds);
  const first = units.findIndex(([size]) => total >= size);
  const [[large, largeName], [small, smallName]] = units.slice(first);
  const rest = Math.floor((total % large) / small);
  return `${Math.floor(total / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

function clock(time) {
  return new Date(time * 1000).toLocaleTimeString("en-GB");
}

function date(time) {
  const day = new Date(time * 1000).toLocaleDateString("en-GB", { dateStyle: "medium" });
  return `${day}, ${clock(time)}`;
}

/** A parameter's value, which may be any JSON. */
function shownValue(value) {
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : number(value);
  return typeof value === "string" ? value : JSON.stringify(value);
}
