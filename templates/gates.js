// The circuit viewer: comparators, AND gates and OR gates as a logic array, a page of gates at a time.
(() => {
  const { sheets, signals } = readJson("gates-data"), { classes } = readJson("tree-data");
  const MAX_GATES = 24, MAX_SIGNALS = 26;
  const LABEL_WIDTH = 400, COLUMN = 24, ROW = 22, TOP = 26, GATE_HEIGHT = 96, OUTPUT_WIDTH = 150;
  let sheet, pages, page, selected;

  function paginateGates(gates) {
    const result = [];
    for (const gate of gates) {
      const names = gate.inputs.map(([name]) => name), last = result.at(-1);
      const merged = last && new Set([...last.signals, ...names]);
      if (last && last.gates.length < MAX_GATES && merged.size <= MAX_SIGNALS) {
        last.gates.push(gate);
        last.signals = merged;
      } else {
        result.push({ gates: [gate], signals: new Set(names), first: last ? last.first + last.gates.length : 0 });
      }
    }
    return result;
  }

  function drawSignalRow(name, y, right) {
    const isUnit = name.startsWith("unit"), text = signals[name] ?? `the AND gate of the path to node${name.slice(5)}`;
    return createSvg("g", { class: isUnit ? "signal" : "signal inner" },
      createSvg("title", {}, `${name}: ${text}`),
      createSvg("path", { class: "wire", d: `M${LABEL_WIDTH} ${y}H${right}` }),
      createSvg("rect", { x: 1, y: y - 9, width: LABEL_WIDTH, height: 18, rx: 3 }),
      createSvg("text", { x: 7, y: y + 4, class: "name" }, name),
      createSvg("text", { x: 74, y: y + 4 }, truncateText(text, 48)));
  }

  function drawClassRow(index, y, left, right) {
    const adder = `M${right} ${y - 9}h20v18h-20z`, or = `M${right - 3} ${y - 9}q16 0 24 9q-8 9 -24 9q7 -9 0 -18z`;
    return createSvg("g", { class: "output", style: `--colour:${getClassColour(index)}` },
      createSvg("title", {}, classes[index]),
      createSvg("path", { class: "wire", d: `M${left} ${y}H${right + 30}` }),
      createSvg("path", { class: "symbol", d: sheet.isScored ? adder : or }),
      createSvg("text", { x: right + 10, y: y + 4, class: "middle" }, sheet.isScored ? "+" : ""),
      createSvg("text", { x: right + 35, y: y + 4 }, truncateText(classes[index], 16)));
  }

  function drawGateColumn(gate, x, signalY, classY, gateY, bottom) {
    const and = `M${x - 9} ${gateY}h18v9a9 9 0 0 1 -18 0z`, table = `M${x - 9} ${gateY}h18v18h-18z`;
    const votes = Object.entries(gate.votes).filter(([, count]) => count);
    const rule = signals[gate.name] ?? gate.inputs.map(([name, bit]) => (bit ? name : `not ${name}`)).join(" and ");
    const voteLines = sheet.isScored ? votes.map(([index, count]) => `\nvotes for ${classes[index]}: ${count}`) : [];
    const from = Math.min(gateY, ...gate.inputs.map(([name]) => signalY.get(name)));
    const to = Math.max(gateY, ...votes.map(([index]) => classY.get(Number(index))));
    return createSvg("g", { class: gate.name === selected ? "gate selected" : "gate" },
      createSvg("title", {}, `${gate.name} = ${rule || "always"}${voteLines.join("")}`),
      createSvg("rect", { class: "lane", x: x - COLUMN / 2, y: TOP, width: COLUMN, height: bottom - TOP }),
      createSvg("path", { class: "wire", d: `M${x} ${from}V${to}` }),
      createSvg("path", { class: "symbol", d: sheet.isTree ? and : table }),
      createSvg("text", { transform: `translate(${x + 3} ${gateY + 24}) rotate(90)` }, gate.name),
      ...gate.inputs.map(([name, bit]) => createSvg("circle", { class: bit ? "plain" : "inverted", cx: x, cy: signalY.get(name), r: 4 })),
      ...votes.map(([index, count]) => {
        const y = classY.get(Number(index)), style = `--colour:${getClassColour(Number(index))}`;
        return sheet.isScored
          ? createSvg("text", { class: "votes middle", x, y: y + 4, style }, count > 0 ? "+" : "−")
          : createSvg("circle", { class: "vote", cx: x, cy: y, r: 4, style });
      }));
  }

  function showPage(pageIndex) {
    page = pageIndex;
    const { gates, first, signals: names } = pages[page];
    const classIndices = [...new Set(gates.flatMap((gate) => Object.keys(gate.votes).map(Number)))].sort((a, b) => a - b);
    const ordered = sheet.isTree ? [...names] : [...names].sort(new Intl.Collator("en", { numeric: true }).compare);
    const signalY = new Map(ordered.map((name, row) => [name, TOP + ROW * (row + 0.5)]));
    const gateY = TOP + ROW * names.size + 6, bottom = gateY + GATE_HEIGHT + ROW * classIndices.length;
    const classY = new Map(classIndices.map((index, row) => [index, gateY + GATE_HEIGHT + ROW * (row + 0.5)]));
    const left = LABEL_WIDTH + 16, right = left + COLUMN * gates.length + 10;
    const headings = sheet.isTree
      ? ["2  AND, one gate per leaf", sheet.isScored ? "3  OR, to select the leaf’s votes" : "3  OR, one gate per class"]
      : ["2 and 3  AND and OR, as truth tables", "Votes, counted per class"];
    const drawHeading = (text, x, y, anchor) => createSvg("text", { class: "heading", x, y, "text-anchor": anchor }, text);
    getElement("gates-canvas").replaceChildren(createSvg("svg", { width: right + OUTPUT_WIDTH, height: bottom + 4 },
      drawHeading(sheet.isTree ? "1  Comparators" : "1  Comparators, and earlier LUTs", 1, 16, "start"),
      drawHeading(headings[0], LABEL_WIDTH, gateY + 14, "end"),
      drawHeading(classIndices.length ? headings[1] : "", LABEL_WIDTH, gateY + GATE_HEIGHT + 15, "end"),
      ...[...signalY].map(([name, y]) => drawSignalRow(name, y, right - 10)),
      ...[...classY].map(([index, y]) => drawClassRow(index, y, left, right)),
      ...gates.map((gate, column) => drawGateColumn(gate, left + COLUMN * (column + 0.5), signalY, classY, gateY, bottom))));
    const noun = sheet.isTree ? "AND gate" : "LUT";
    getElement("gates-range").textContent = (pages.length > 1 ? `${first + 1} to ${first + gates.length} of ` : "") + formatCount(sheet.gates.length, noun);
    getElement("gates-previous").disabled = page === 0;
    getElement("gates-next").disabled = page === pages.length - 1;
  }

  // Shows the page with the named leaf or LUT, or the first page that reads the named unit.
  function selectGate(index, name = "") {
    if (sheet !== sheets[index]) pages = paginateGates(sheets[index].gates);
    sheet = sheets[getElement("gates-choice").value = index];
    selected = name.split(", ").at(-1);
    const containsSelection = ({ gates, signals }) => (selected.startsWith("unit") ? signals.has(selected) : gates.some((gate) => gate.name === selected));
    showPage(Math.max(0, pages.findIndex(containsSelection)));
  }

  populateSelect(getElement("gates-choice"), sheets.map(({ name }) => name), selectGate);
  getElement("gates-previous").onclick = () => showPage(page - 1);
  getElement("gates-next").onclick = () => showPage(page + 1);
  document.addEventListener("node-selected", ({ detail }) => selectGate(sheets.findIndex(({ name }) => name === detail.sheet), detail.name));
  selectGate(0);
})();
