"use strict";
// Every view is one SVG, drawn anew from the data and the choice. All text goes in as text, and none as markup.

const CELL = 19, LEFT = 76, ROW = 19, NARROWEST = 600;
const INK = "#16181d", GREY = "#59616d", RULE = "#c9ced6", BLUE = "#0059a0", ORANGE = "#c75b00", RED = "#b3261e";
const SHADES = ["#dcebf7", "#fbeccb"];
const MONO = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const largest = (list, size) => list.reduce((best, one) => (size(one) > size(best) ? one : best));
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function element(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "g", "rect", "text", "path", "title"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null));
  return node;
}

function unpack(text, Numbers) {
  return new Numbers(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

// What is chosen in one run: an output, a head, and a place in the source.

class Run {
  constructor(own) {
    Object.assign(this, own);
    this.outputs = own.stretches.flatMap((stretch) => stretch.positions.map((position) => ({ stretch, position })));
    this.choose(this.outputs[0]);
    const crossing = this.heads.filter(({ stage }) => stage.keys.startsWith("source") && !stage.axis.startsWith("source"));
    const onBytes = (head, row) => this.weights(head, row).filter((_, key) => this.stretch.axes[head.stage.keys][key].label !== "•");
    const sharpness = (head) => sum(this.stretch.axes[head.stage.axis].map((_, row) => Math.max(0, ...onBytes(head, row))));
    this.headName = this.heads.length ? largest(crossing.length ? crossing : this.heads, sharpness).name : null;
  }

  choose(output) {
    Object.assign(this, output, { output, sourceCell: null });
  }

  get heads() {
    return this.stretch.stages.filter((stage) => stage.keys).flatMap((stage) =>
      Array.from({ length: stage.heads }, (_, number) => ({ stage, number, name: `${stage.name}, head ${number + 1}` })));
  }

  get head() {
    return this.heads.find((head) => head.name === this.headName) ?? this.heads[0];
  }

  get token() {
    return this.stretch.sides.target.tokens[this.position.token];
  }

  weights({ stage, number }, row) {
    const [queries, keys] = [stage.axis, stage.keys].map((axis) => this.stretch.axes[axis].length);
    stage.unpacked ??= unpack(stage.weights, Uint16Array);
    const first = (number * queries + row) * keys;
    return Array.from(stage.unpacked.subarray(first, first + keys), (weight) => weight / 65535);
  }

  // The key that a head weighs most for the chosen output, if that output has a query there.
  strongest(head, row = this.position.rows[head.stage.axis]) {
    if (row === undefined) return null;
    const weights = this.weights(head, row), weight = Math.max(...weights);
    return { ...this.stretch.axes[head.stage.keys][weights.indexOf(weight)], weight };
  }

  // The encoder has no outputs, so its views follow a cell of the source: the user's, or the one most attended to.
  get followedCell() {
    if (this.sourceCell !== null) return this.sourceCell;
    const keys = [this.head, ...this.heads].map((head) => head && this.strongest(head)).filter((key) => key?.side === "source");
    const { source, target } = this.stretch.sides;
    if (!keys.length) return clamp(this.aligned ? this.token.x + target.first - source.first : 1, 0, source.cells.length - 1);
    return (this.strongest(this.head)?.side === "source" ? keys[0] : largest(keys, (key) => key.weight)).x;
  }

  // The cells by which a side is moved to the right, so that aligned bytes stand under one another.
  indentOf(side) {
    const { source, target } = this.stretch.sides;
    return this.aligned ? this.stretch.sides[side].first - Math.min(source.first, target.first) : 0;
  }

  rowOn(axis) {
    const cell = this.followedCell;
    const holdsCell = (place) => place.side === "source" && place.x <= cell && cell < place.x + place.width;
    return this.position.rows[axis] ?? Math.max(0, this.stretch.axes[axis].findIndex(holdsCell));
  }

  // Such as "source byte 7" or "output bytes 3–4".
  nameOf({ side, x, width }) {
    const { first, cells } = this.stretch.sides[side], whose = side === "source" && this.readsSource ? "source" : this.writes ? "output" : "text";
    const held = cells.map((cell, at) => ({ cell, at })).slice(Math.floor(x), Math.ceil(x + width));
    const numbers = held.filter(({ cell }) => typeof cell === "number").map(({ at }) => first + at);
    if (!numbers.length) return `${whose} ${held[0].cell}`;
    return numbers.length > 1 ? `${whose} bytes ${numbers[0]}–${numbers.at(-1)}` : `${whose} byte ${numbers[0]}`;
  }
}

const runs = data.runs.map((own) => new Run(own));
let leader = runs[0];

function choose(run, output) {
  leader = run;
  for (const other of runs) {
    const reached = other.outputs.filter(({ position }) => position.byte <= output.position.byte);
    other.choose(other === run ? output : reached.at(-1) ?? other.outputs[0]);
  }
  render();
}

// Drawing.

class Drawing {
  constructor() {
    this.nodes = [];
    this.y = 0;
    this.left = LEFT; // where the first cell of a row stands
    this.width = NARROWEST;
  }

  add(tag, attributes, ...children) {
    this.nodes.push(element(tag, attributes, ...children));
  }

  text(x, y, text, attributes = {}) {
    this.add("text", { x, y, ...attributes }, text);
  }

  // A label that is squeezed, and at last cut, to fit its room.
  label(x, room, y, text, attributes = {}) {
    const letters = [...text], most = Math.max(2, Math.floor(room / 4.6));
    const shown = letters.length > most ? [...letters.slice(0, most - 1), "…"] : letters;
    const squeezed = shown.length * 7.3 > room - 2 ? { textLength: Math.max(room - 2, 1), lengthAdjust: "spacingAndGlyphs" } : {};
    const style = { "text-anchor": "middle", "font-family": MONO, "font-size": 12, "pointer-events": "none" };
    this.add("text", { x: x + room / 2, y, ...style, ...squeezed, ...attributes }, shown.join(""));
  }

  box(x, y, width, height, attributes, title = null) {
    this.width = Math.max(this.width, x + width + 2);
    this.add("rect", { x, y, width: Math.max(width, 0.3), height, ...attributes }, title && element("title", {}, title));
  }

  // One row of the line: its name, and spans that are counted in cells.
  row(name, spans, { fill, ink = INK, onChoose, isChosen } = {}) {
    this.text(LEFT - 7, this.y + 14, name, { "text-anchor": "end", fill: GREY });
    spans.forEach((span, number) => {
      const x = this.left + span.x * CELL, width = span.width * CELL, click = onChoose?.(span, number);
      const outline = isChosen?.(span, number) ? { stroke: ORANGE, "stroke-width": 2.5 } : {};
      const looks = { fill: fill?.(span, number) ?? "transparent", rx: 2, ...outline };
      this.box(x + 0.75, this.y + 1, width - 1.5, ROW - 2, { ...looks, click, "data-choose": click && name }, span.label);
      this.label(x, width, this.y + 14, span.label, { fill: ink });
    });
    this.y += ROW;
  }

  paragraph(text, attributes = {}, letters = 88) {
    for (const line of text.match(new RegExp(`\\S.{0,${letters}}(?=\\s|$)|\\S+`, "gu")) ?? []) {
      this.text(0, this.y + 13, line, attributes);
      this.y += 16;
    }
  }

  finish(title) {
    const size = { viewBox: `-2 -2 ${this.width + 4} ${this.y + 6}`, role: "img", "aria-label": title };
    const font = { "font-family": "system-ui, 'DejaVu Sans', sans-serif", "font-size": 12, fill: INK };
    const paper = element("rect", { x: -2, y: -2, width: this.width + 4, height: this.y + 6, fill: "#fff" });
    return element("svg", { ...size, ...font }, paper, ...this.nodes);
  }
}

const striped = (_, number) => SHADES[number % 2];
const inSequence = (places) => places.map((place, n) => ({ ...place, x: sum(places.slice(0, n).map((one) => one.width)) }));

// Numbers of three digits or more do not fit in a cell, so only every fourth is written, over three cells.
function spaced(numbers) {
  if (!numbers.some(({ label }) => parseInt(label) > 99)) return numbers;
  const widened = (one) => (one.width > 1 ? { ...one, label: one.label.split("–")[0] } : { ...one, x: one.x - 1, width: 3 });
  return numbers.filter((one, n) => n % 4 === 2 || one.width > 2).map(widened);
}

function drawSide(drawing, run, side, options) {
  const { first, cells, letters, tokens } = run.stretch.sides[side];
  const bytes = cells.map((cell, x) => ({ cell, x, width: 1 })).filter(({ cell }) => typeof cell === "number");
  const rows = {
    "Byte no.": () => drawing.row("Byte no.", spaced(bytes.map((one) => ({ ...one, label: String(first + one.x) }))), { ink: GREY }),
    Bits: () => {
      drawing.text(LEFT - 7, drawing.y + 46, "Bits", { "text-anchor": "end", fill: GREY });
      for (const { cell, x } of bytes) {
        [...cell.toString(2).padStart(8, "0")].forEach((bit, place) =>
          drawing.label(drawing.left + x * CELL, CELL, drawing.y + 10 + 10 * place, bit, { "font-size": 10, fill: bit === "1" ? INK : "#79818d" }));
      }
      drawing.y += 83;
    },
    Hex: () => drawing.row("Hex", bytes.map((one) => ({ ...one, label: one.cell.toString(16).padStart(2, "0") })), { ink: GREY }),
    Text: () => letters.length && drawing.row("Text", letters),
    Tokens: () => drawing.row("Tokens", tokens, { fill: striped, ...options }),
    Patches: () => run.stretch.axes[`${side} patches`] && drawing.row("Patches", run.stretch.axes[`${side} patches`], { fill: striped }),
  };
  return (...names) => {
    drawing.left = LEFT + CELL * run.indentOf(side);
    names.forEach((name) => rows[name]());
  };
}

function lineView(run, drawing) {
  const { stretch } = run, followed = run.followedCell;
  const outputAt = (number) => run.outputs.find((one) => one.stretch === stretch && one.position.token === number);
  const source = drawSide(drawing, run, "source", {
    isChosen: (token) => token.x <= followed && followed < token.x + token.width,
    onChoose: (token) => () => followSource(run, token.x),
  });
  const target = drawSide(drawing, run, "target", {
    isChosen: (_, number) => number === run.position.token,
    onChoose: (_, number) => outputAt(number) && (() => choose(run, outputAt(number))),
  });
  if (run.readsSource) {
    drawing.paragraph("Source", { "font-weight": 700 });
    source("Byte no.", "Bits", "Hex", "Text", "Tokens", "Patches");
    const row = run.head && run.position.rows[run.head.stage.axis];
    if (row !== undefined) {
      run.weights(run.head, row).forEach((weight, number) => {
        const key = stretch.axes[run.head.stage.keys][number];
        const [from, to] = [[key, "source"], [run.token, "target"]].map(([span, side]) => LEFT + (run.indentOf(side) + span.x + span.width / 2) * CELL), y = drawing.y;
        const line = { fill: "none", stroke: BLUE, "stroke-width": 1 + 4 * weight, opacity: 0.2 + 0.8 * weight };
        if (key.side === "source" && weight > 0.03) drawing.add("path", { d: `M${from} ${y}C${from} ${y + 24} ${to} ${y + 18} ${to} ${y + 42}`, ...line });
      });
    }
    drawing.y += 26;
  }
  drawing.paragraph(run.writes ? "Output" : "Text", { "font-weight": 700 });
  target("Tokens", "Patches", "Text");
  if (run.errors) drawing.row(run.errors, stretch.sides.target.errors, { fill: () => "#ffdad6", ink: RED });
  if (run.errors && !stretch.sides.target.errors.length) drawing.text(drawing.left + 3, drawing.y - 5, "no error in this stretch", { fill: GREY });
  target(...(run.readsSource ? [] : ["Bits"]), "Hex", "Byte no.");
}

function drawWeights(drawing, run, head, row, attributes) {
  const weights = run.weights(head, row), keys = run.stretch.axes[head.stage.keys];
  inSequence(keys).forEach((key, number) => {
    const [weight, title] = [weights[number], `${run.nameOf(keys[number])}: ${weights[number].toFixed(3)}`];
    const looks = { fill: BLUE, "fill-opacity": weight.toFixed(4), stroke: "#e3e6eb", "stroke-width": 0.5 };
    drawing.box(LEFT + key.x * CELL, drawing.y, key.width * CELL, ROW - 3, { ...looks, ...attributes }, title);
    const digits = weight >= 0.995 ? "1" : weight.toFixed(2).slice(1), ink = weight > 0.55 ? "#fff" : INK;
    if (weight >= 0.1 && key.width >= 1) drawing.label(LEFT + key.x * CELL, key.width * CELL, drawing.y + 12, digits, { "font-size": 9, fill: ink, textLength: undefined });
  });
  return weights;
}

function drawKeys(drawing, run, axis) {
  const keys = run.stretch.axes[axis], numberOf = (key) => run.nameOf(key).split(" ").at(-1);
  drawing.row("Byte no.", spaced(inSequence(keys.map((key) => ({ ...key, label: numberOf(key) })))), { ink: GREY });
  drawing.row("It reads", inSequence(keys), { fill: striped });
}

function attentionView(run, drawing) {
  if (!run.heads.length) return drawing.paragraph("This model has no attention whose weights can be read.");
  const rank = (stage) => (run.position.rows[stage.axis] === undefined ? 2 : stage.keys === stage.axis ? 1 : 0);
  let earlier = null;
  for (const stage of run.stretch.stages.filter((one) => one.keys).sort((a, b) => rank(a) - rank(b))) {
    const row = run.rowOn(stage.axis), query = run.stretch.axes[stage.axis][row];
    if (earlier !== `${stage.axis} ${stage.keys}`) {
      const whom = stage.keys.replace("target", "output so far").replace("output so far patches", "output's patches so far").replace("line", "line so far");
      const who = rank(stage) === 2 ? `The encoder, at ${run.nameOf(query)},` : `Writing ${run.token.label}, the model`;
      drawing.y += earlier ? 14 : 0;
      drawing.paragraph(`${who} attends to the ${whom}`, { "font-weight": 700, "font-size": 13 });
      drawKeys(drawing, run, stage.keys);
      earlier = `${stage.axis} ${stage.keys}`;
    }
    drawing.text(LEFT, drawing.y + 14, stage.name, { fill: GREY, "font-family": MONO, "font-size": 11 });
    drawing.y += ROW;
    for (const head of run.heads.filter((one) => one.stage === stage)) {
      const isChosen = head.name === run.head.name, click = () => chooseHead(run, head.name);
      drawing.text(LEFT - 7, drawing.y + 12, `Head ${head.number + 1}`, { "text-anchor": "end", fill: isChosen ? ORANGE : GREY, "font-weight": isChosen ? 700 : 400 });
      const outside = 1 - sum(drawWeights(drawing, run, head, row, { click, "data-choose": "Head", "data-head": head.name }));
      drawing.y += ROW - 2;
      if (outside > 0.01) drawing.paragraph(`${percent(outside)} of this head's weight lies outside the stretch.`, { fill: GREY, dx: LEFT });
    }
  }
}

function mapView(run, drawing) {
  const { head, stretch } = run;
  if (!head) return drawing.paragraph("This model has no attention whose weights can be read.");
  const { axis, keys } = head.stage, chosen = run.rowOn(axis);
  drawKeys(drawing, run, keys);
  stretch.axes[axis].forEach((query, row) => {
    const served = run.outputs.filter((one) => one.stretch === stretch && one.position.rows[axis] === row);
    if (!served.length && run.position.rows[axis] !== undefined) return;
    const click = () => (served.length ? choose(run, served[0]) : followSource(run, query.x));
    const own = served.length ? { ...stretch.sides.target.tokens[served[0].position.token], side: "target" } : query;
    const looks = { fill: row === chosen ? ORANGE : INK, "font-weight": row === chosen ? 700 : 400 };
    drawing.text(0, drawing.y + 12, run.nameOf(own).split(" ").at(-1).split("–")[0], { fill: GREY, "font-size": 11 });
    drawing.label(30, LEFT - 32, drawing.y + 12, query.writes, looks);
    drawWeights(drawing, run, head, row, { click, "data-choose": "Row" });
    const width = sum(stretch.axes[keys].map((key) => key.width)) * CELL;
    if (row === chosen) drawing.box(LEFT, drawing.y, width, ROW - 3, { fill: "none", stroke: ORANGE, "stroke-width": 2 });
    drawing.y += ROW - 3;
  });
  drawing.y += 4;
  drawing.paragraph(`${run.name}: ${head.name}`, { fill: GREY, "font-size": 11 });
}

function predictionView(run, drawing) {
  const { likeliest, layers } = run.position, bar = (x, room, chance, isOwn) => {
    drawing.box(x, drawing.y + 2, room, ROW - 5, { fill: "#eef0f3" });
    drawing.box(x, drawing.y + 2, room * chance, ROW - 5, { fill: isOwn ? ORANGE : BLUE });
    drawing.text(x + room + 5, drawing.y + 14, percent(chance));
  };
  drawing.paragraph("Its likeliest tokens", { "font-weight": 700, "font-size": 13 });
  const isListed = likeliest.top.some(([, , isOwn]) => isOwn);
  for (const [label, chance, isOwn] of [...likeliest.top, ...(isListed ? [] : [[run.token.label, likeliest.own, true]])]) {
    drawing.label(0, LEFT + 30, drawing.y + 14, label);
    bar(LEFT + 34, 420, chance, isOwn);
    drawing.y += ROW;
  }
  drawing.y += 10;
  drawing.paragraph("If it had stopped after each layer", { "font-weight": 700, "font-size": 13 });
  drawing.text(190, drawing.y + 14, "Its first choices", { fill: GREY });
  drawing.text(470, drawing.y + 14, `The chance of ${run.token.label}`.slice(0, 22), { fill: GREY });
  layers.forEach(({ top, own }, number) => {
    drawing.y += ROW;
    drawing.text(0, drawing.y + 14, run.stretch.layers[number].replace(".stack", ""), { "font-family": MONO, "font-size": 11 });
    top.forEach(([label, chance, isOwn], place) => {
      drawing.box(190 + 92 * place, drawing.y + 1, 42, ROW - 2, { fill: SHADES[Number(isOwn)], rx: 2 }, label);
      drawing.label(190 + 92 * place, 42, drawing.y + 14, label);
      drawing.text(235 + 92 * place, drawing.y + 14, percent(chance));
    });
    bar(470, 80, own, true);
  });
  drawing.y += ROW;
}

function stagesView(run, drawing) {
  const SHORT = { queries: "Q", keys: "K", values: "V" };
  for (const stage of run.stretch.stages) {
    const row = run.rowOn(stage.axis), { input, output, ...inner } = stage.shapes;
    drawing.box(0, drawing.y + 3, NARROWEST - 2, 0.6, { fill: RULE });
    drawing.y += 6;
    drawing.text(NARROWEST - 4, drawing.y + 13, `${input ? `${input} → ` : ""}${output}`, { "text-anchor": "end", "font-family": MONO, "font-size": 11 });
    drawing.paragraph(stage.name, { "font-weight": 700, "font-family": MONO });
    drawing.paragraph(stage.formula || "This part is not opened here, and is shown by its input and its output.");
    const shapes = Object.entries(inner).map(([name, shape]) => `${SHORT[name] ?? name} ${shape}`);
    drawing.paragraph(shapes.join("  "), { "font-family": MONO, "font-size": 11 });
    drawing.paragraph(`${stage.kind}, in ${stage.place}`, { fill: GREY, "font-size": 11 });
    for (const name of ["input", "output"].filter((one) => stage[one])) {
      const { features, scale, values } = stage[name];
      unpack(values, Int8Array).subarray(row * features, (row + 1) * features).forEach((value, number) => {
        const looks = { fill: value > 0 ? ORANGE : BLUE, "fill-opacity": Math.abs(value) / 127, stroke: "#e3e6eb", "stroke-width": 0.5 };
        drawing.box(7 * number, drawing.y + 2, 7, 12, looks, `Feature ${number + 1}: about ${((value * scale) / 127).toPrecision(2)}`);
      });
      drawing.text(345, drawing.y + 12, `its ${name} at ${run.nameOf(run.stretch.axes[stage.axis][row])}`, { fill: GREY, "font-size": 11 });
      drawing.y += 16;
    }
  }
}

const VIEWS = [
  ["line", "The line", lineView, "BOS and EOS mark where the model's input begins and ends. " + [
    runs.some((run) => run.readsSource && run.heads.length) && "The curves show which source bytes the chosen head reads, if it reads any.",
    runs.some((run) => run.errors === "Wanted") && "Under an error stands what was wanted: – is nothing, and + is what is missing before that byte.",
    runs.some((run) => !run.readsSource) && "A language model reads BOS, any byte before the piece, BOS again, and then the text.",
  ].filter(Boolean).join(" ")],
  ["map", "One head, for every output", mapView, "Each row is a query, named by what it helps to write, and its weights add up to 1. A diagonal means that the head goes by position."],
  ["attention", "Every head, for the chosen output", attentionView, "Darker is more weight. Choose a row to see that head above."],
  ["prediction", "What it predicts", predictionView, "Orange is the token that stands in the line. For the second table, the later layers hand on their input unchanged."],
  ["stages", "Stage by stage", stagesView, "Shapes begin with the batch and the length. A strip shows the first features at one position: orange is above zero, and blue below."],
];

// The page.

function chooseHead(run, name) {
  run.headName = name;
  render();
}

function followSource(run, cell) {
  run.sourceCell = clamp(cell, 0, run.stretch.sides.source.cells.length - 1);
  render();
}

function save(svg, name) {
  const copy = svg.cloneNode(true), { width, height } = svg.viewBox.baseVal;
  copy.setAttribute("width", width);
  copy.setAttribute("height", height);
  const href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }));
  element("a", { href, download: `${name}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const figures = VIEWS.flatMap(([name, title, draw, caption]) => {
  if (["map", "attention"].includes(name) && !runs.some((run) => run.heads.length)) return [];
  const own = runs.map((run, number) => {
    const heads = name === "map" && run.heads.length ? element("select", { "aria-label": `The head of ${run.name}`, change: (event) => chooseHead(run, event.target.value) }) : null;
    heads?.append(...run.heads.map((head) => element("option", { value: head.name }, head.name)));
    const button = element("button", { click: () => save(node.querySelector("svg"), runs.length > 1 ? `${name}-${number + 1}` : name) }, "Save as SVG");
    const more = name === "line" ? run.about : heads;
    const words = element("figcaption", {}, element("h3", {}, run.name), button, more && element("p", {}, more));
    const node = element("figure", { id: `${name}-${number + 1}` }, words, element("svg"));
    return { run, node, heads, title, draw };
  });
  const side = element("div", { class: "runs" }, ...own.map((figure) => figure.node));
  document.querySelector("main").append(element("section", {}, element("h2", {}, title), element("p", {}, caption), side));
  return own;
});

function render() {
  for (const { run, node, heads, title, draw } of figures) {
    const drawing = new Drawing();
    draw(run, drawing);
    node.querySelector("svg").replaceWith(drawing.finish(`${title}, in ${run.name}`));
    // In units of the page's text, so that a view grows with it on a projector.
    node.style.flex = `1 1 ${drawing.width / 21}rem`;
    node.style.maxWidth = `${drawing.width / 12}rem`;
    if (heads) heads.value = run.head.name;
  }
  byId("status").replaceChildren(...runs.map((run) => {
    const { stretches, token, head } = run, key = head && run.strongest(head);
    const where = stretches.length > 1 ? `, stretch ${stretches.indexOf(run.stretch) + 1} of ${stretches.length}` : "";
    const said = `${token.label} at ${run.nameOf({ ...token, side: "target" })} has a chance of ${percent(run.position.likeliest.own)}.`;
    const reading = !head ? "" : key ? ` ${head.name} puts ${percent(key.weight)} on ${run.nameOf(key)}.` : ` ${head.name} is in the encoder.`;
    return element("div", {}, element("b", {}, `${run.name}${where}: `), said + reading);
  }));
  const { stretches, stretch, outputs, output } = leader;
  const ends = { back: output === outputs[0], next: output === outputs.at(-1), earlier: stretch === stretches[0], later: stretch === stretches.at(-1) };
  for (const [id, isAtEnd] of Object.entries(ends)) byId(id).disabled = isAtEnd;
}

const beside = (list, item, step) => list[clamp(list.indexOf(item) + step, 0, list.length - 1)];
const stepOutput = (step) => choose(leader, beside(leader.outputs, leader.output, step));
const stepStretch = (step) => choose(leader, leader.outputs.find((one) => one.stretch === beside(leader.stretches, leader.stretch, step)));
const stepSource = (step) => runs.forEach((run) => followSource(run, Math.floor(run.followedCell) + step));
const stepHead = (step) => runs.filter((run) => run.head).forEach((run) => {
  const names = run.heads.map((head) => head.name);
  chooseHead(run, names.at((names.indexOf(run.head.name) + step) % names.length));
});
const MOVES = [
  [stepOutput, "ArrowLeft", "ArrowRight", "back", "next"],
  [stepStretch, "[", "]", "earlier", "later"],
  [stepSource, ",", "."],
  [stepHead, "H", "h"],
];
for (const [move, back, on, ...buttons] of MOVES) {
  buttons.forEach((id, number) => byId(id).addEventListener("click", () => move(number ? 1 : -1)));
  document.addEventListener("keydown", (event) => {
    const isOurs = [back, on].includes(event.key);
    if (!isOurs || event.metaKey || event.ctrlKey !== event.altKey) return; // with both it is AltGr, which types [ on many keyboards
    event.preventDefault();
    move(event.key === on ? 1 : -1);
  });
}
byId("notes").append(...data.notes.map((note) => element("li", {}, note)));
render();
