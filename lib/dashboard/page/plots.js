// Plots in SVG. All points of one kind are one path, so that many thousands draw at once.

const kMargin = { left: 62, right: 16, top: 10, bottom: 26 };

function extent(lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const value of list) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 1];
}

function tickLabel(value, step) {
  if (value === 0) return "0";
  const digits = Math.max(2, Math.ceil(Math.log10(Math.abs(value) / step)) + 1);
  const unit = [[1e9, "G"], [1e6, "M"], [1e3, "k"]].find(([size]) => Math.abs(value) >= size);
  if (!unit || Math.abs(value) >= 1e12) return number(value, digits);
  return number(value / unit[0], digits) + unit[1];
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

/** An axis gives each value a `share` from 0 to 1, and has up to `most` [value, label] ticks. */
function linearAxis([low, high], { margin = 0, label = tickLabel, stepFor = roundStep } = {}) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const pad = high - low <= size * 1e-9 ? size / 10 || 1 : (high - low) * margin;
  [low, high] = [low - pad, high + pad];
  return {
    share: (value) => (value - low) / (high - low),
    ticks(most) {
      const step = stepFor((high - low) / most);
      const values = Array.from({ length: most + 1 }, (_, n) => (Math.ceil(low / step) + n) * step);
      return values.filter((value) => value <= high).map((value) => [value, label(value, step)]);
    },
  };
}

function countAxis(range, margin = 0) {
  return linearAxis(range, { margin, stepFor: (least) => roundStep(Math.max(1, least)) });
}

function timeAxis(range) {
  const steps = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200];
  const stepFor = (least) => least < 1 ? roundStep(least)
    : steps.find((step) => step >= least) ?? 86400 * roundStep(Math.max(1, least / 86400));
  return linearAxis(range, { label: duration, stepFor });
}

function logAxis([low, high]) {
  const powers = linearAxis([Math.log10(low), Math.log10(high)], {
    margin: 0.04,
    stepFor: (least) => Math.ceil(least),
  });
  return {
    share: (value) => powers.share(Math.log10(value)),
    ticks(most) {
      const decades = powers.ticks(most).map(([power]) => 10 ** power);
      const values = decades.length > 1 ? decades : [low, Math.sqrt(low * high), high];
      return values.map((value) => [value, number(value, 2)]);
    },
  };
}

function choiceAxis(names) {
  return {
    share: (index) => (index + 0.5) / names.length,
    ticks(most, pixels) {
      const stride = Math.ceil(names.length / (1.5 * most));
      const room = Math.max(3, Math.floor((pixels * stride) / names.length / 6.5));
      const cut = (name) => (name.length > room ? `${name.slice(0, room - 1)}…` : name);
      return names.map((name, index) => [index, cut(name)]).filter(([index]) => index % stride === 0);
    },
  };
}

const resized = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    if (!target.isConnected) resized.unobserve(target);
    else if (contentRect.width > 0) target.draw(contentRect.width, contentRect.height);
  }
  pointAt();
});

/**
 * `marks(place)` gives its shapes, where place(x, y) is a position in pixels.
 * `nearest(place, x, y)` gives {at, lines, choose} for the point near that pixel, if there is one.
 */
function plot({ title, x, y, marks, nearest }) {
  const node = html("div.plot", { role: "img", "aria-label": title });
  node.draw = (width, height) => {
    const [left, right] = [kMargin.left, width - kMargin.right];
    const [top, bottom] = [kMargin.top, height - kMargin.bottom];
    const across = (value) => left + x.share(value) * (right - left);
    const up = (value) => bottom - y.share(value) * (bottom - top);
    const place = (along, value) => [across(along), up(value)];
    const rule = (at) => svg("path", { class: "rule", d: `M${left} ${Math.round(at) + 0.5}H${right}` });
    node.cursor = svg("circle", { class: "cursor" });
    node.nearest = (...pixel) => nearest(place, ...pixel);
    node.replaceChildren(svg("svg", { width, height },
      y.ticks(Math.round((bottom - top) / 28)).map(([value, text]) =>
        [rule(up(value)), svg("text", { x: left - 8, y: up(value) + 4, class: "end" }, text)]),
      x.ticks(Math.max(2, Math.round((right - left) / 60)), right - left).map(([value, text]) =>
        svg("text", { x: across(value), y: bottom + 18 }, text)),
      marks(place), node.cursor));
  };
  resized.observe(node);
  return node;
}

function trace(pixels) {
  return pixels.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");
}

function dots(pixels) {
  return pixels.map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");
}

function indexOfLeast(list, measure) {
  let [best, least] = [-1, Infinity];
  list.forEach((item, index) => {
    const size = measure(item);
    if (size < least) [best, least] = [index, size];
  });
  return best;
}

const tip = html("div.tip", { hidden: "" });
let pointer = null;
let pointed = null;

/** Marks the point under the pointer, also when a plot has just been drawn anew below it. */
function pointAt() {
  pointed?.cursor.setAttribute("r", 0);
  const node = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(".plot");
  const box = node?.getBoundingClientRect();
  const found = node?.nearest?.(pointer.x - box.left, pointer.y - box.top);
  pointed = found && { ...found, cursor: node.cursor };
  tip.hidden = !found;
  if (!found) return;
  filled(node.cursor, { cx: found.at[0], cy: found.at[1], r: 5 }, []);
  tip.replaceChildren(...present(found.lines).map((line) => html("div", {}, line)));
  const beside = (at, size, room) => `${Math.max(0, at + 28 + size < room ? at + 14 : at - 14 - size)}px`;
  tip.style.left = beside(pointer.x, tip.offsetWidth, innerWidth);
  tip.style.top = beside(pointer.y, tip.offsetHeight, innerHeight);
}

function followPointer() {
  const move = (event) => {
    pointer = event.type === "pointerleave" ? null : { x: event.clientX, y: event.clientY };
    pointAt();
  };
  for (const type of ["pointermove", "pointerdown", "pointerleave"]) {
    document.documentElement.addEventListener(type, move);
  }
  addEventListener("scroll", pointAt);
  addEventListener("click", () => pointed?.choose?.());
  document.body.append(tip);
}

function plotCard(title, aside, drawn, isWide = false) {
  return html(isWide ? "figure.card.wide" : "figure.card", {},
    html("figcaption", {}, html("b", { title }, title), html("span", {}, aside)), drawn);
}

function legend(...pairs) {
  return pairs.map(([name, text]) => html("span.key", {}, html(`i.${name}`), text));
}
