// The tree viewer. It draws only a few levels below one node, so that a tree of any size renders quickly and legibly.
(() => {
  const { roots, nodes } = readJson("tree-data");
  const BOX_HEIGHT = 42, ROW = 50, GAP = 46, MIN_COLUMN_WIDTH = 190, MAX_COLUMN_WIDTH = 380;
  const MAX_LEAVES = 12, MAX_MATCHES = 20, MAX_PATH_STEPS = 12;
  const canvas = getElement("tree-canvas"), overview = getElement("tree-overview");
  const getEdges = (id) => nodes[id].edges ?? [];
  const getRowFraction = (id) => nodes[id].rows / nodes[roots[root].node].rows;
  let root, layout, viewRoot, selected;

  // Maps each node, under its first parent, to its depth and the range of leaves below it.
  function computeLayout(rootId) {
    const result = new Map(), stack = [{ id: rootId, depth: 0 }];
    let leafCount = 0;
    while (stack.length) {
      const entry = stack.pop();
      if (result.has(entry.id)) continue;
      result.set(entry.id, Object.assign(entry, { start: leafCount, size: 1, leafCount: getEdges(entry.id).length ? 0 : 1 }));
      leafCount += entry.leafCount;
      for (const [edge, id] of getEdges(entry.id).toReversed()) stack.push({ id, edge, parent: entry, depth: entry.depth + 1 });
    }
    for (const entry of [...result.values()].reverse()) {
      if (!entry.parent) continue;
      entry.parent.leafCount += entry.leafCount;
      entry.parent.size += entry.size;
    }
    return result;
  }

  // Expands nodes breadth first, up to `columns` levels and MAX_LEAVES leaves, and assigns each box a row.
  function expandBoxes(columns) {
    const boxes = [{ id: viewRoot, column: 0 }];
    let leafCount = 1;
    for (const box of boxes) {
      const addedLeaves = getEdges(box.id).length - 1;
      if (addedLeaves < 0 || (box.column && (box.column + 1 >= columns || leafCount + addedLeaves > MAX_LEAVES))) continue;
      box.children = getEdges(box.id).map(([edge, id]) => ({ id, edge, parent: box, column: box.column + 1 }));
      boxes.push(...box.children);
      leafCount += addedLeaves;
    }
    let rows = 0;
    (function assignRow(box) {
      box.children?.forEach(assignRow);
      box.row = !box.children ? rows++ : box.children.length > MAX_LEAVES ? 0 : (box.children[0].row + box.children.at(-1).row) / 2;
    })(boxes[0]);
    return { boxes, rows };
  }

  function drawBoxes() {
    const width = canvas.parentElement.clientWidth - 24;
    const { boxes, rows } = expandBoxes(Math.max(3, Math.floor((width + GAP) / MIN_COLUMN_WIDTH)));
    const columns = boxes.at(-1).column + 1;
    const step = Math.max(MIN_COLUMN_WIDTH, Math.min(MAX_COLUMN_WIDTH, Math.floor((width + GAP) / columns)));
    const wires = createSvg("svg", { width: columns * step - GAP, height: rows * ROW });
    canvas.replaceChildren(wires);
    for (const box of boxes) {
      const node = nodes[box.id], x = box.column * step, y = box.row * ROW + BOX_HEIGHT / 2;
      if (box.parent) {
        const from = box.parent.row * ROW + BOX_HEIGHT / 2, bend = x - GAP + 10;
        wires.append(
          createSvg("path", { d: `M${x - GAP} ${from}H${bend}V${y}H${x}`, "stroke-width": 1 + 4 * (getRowFraction(box.id) || 0) }),
          createSvg("text", { x: x - 5, y: y - 6 }, box.edge),
        );
      }
      const isCollapsed = !box.children && getEdges(box.id).length > 0;
      const className = `node${"class" in node ? " leaf" : ""}${isCollapsed ? " collapsed" : ""}`;
      const style = `left:${x}px;top:${box.row * ROW}px;width:${step - GAP}px;--colour:${getClassColour(node.class)}`;
      const badge = isCollapsed ? `+${Math.max(layout.get(box.id).size - 1, getEdges(box.id).length)} ▸` : node.rows?.toLocaleString("en");
      const onclick = () => selectNode(box.id, isCollapsed ? box.id : viewRoot);
      canvas.append(
        createHtml("button", { class: className, style, title: node.text, "aria-pressed": box.id === selected, onclick },
          createHtml("small", {}, createHtml("span", {}, node.name), createHtml("span", {}, badge ?? "")),
          createHtml("code", {}, node.text)),
      );
    }
    return boxes.some((box) => !box.children && getEdges(box.id).length);
  }

  // The whole tree, root at the top: each leaf extends to the bottom in its class's colour.
  function drawOverview() {
    const { width, height } = Object.assign(overview, { width: overview.clientWidth * 2, height: overview.clientHeight * 2 });
    const context = overview.getContext("2d"), { leafCount, levels } = getExtent();
    const getRectangle = (entry) => [entry.start / leafCount * width, entry.depth / levels * height, entry.leafCount / leafCount * width];
    for (const entry of layout.values()) {
      const [x, y, span] = getRectangle(entry), isLeaf = !getEdges(entry.id).length;
      context.fillStyle = isLeaf ? getClassColour(nodes[entry.id].class) : entry.depth % 2 ? "#dbe2ea" : "#c8d2de";
      context.fillRect(x, y, span - (span > 6 ? 2 : 0), height - y);
    }
    const [x, y, span] = getRectangle(layout.get(viewRoot));
    context.lineWidth = 4;
    context.strokeRect(x, y + 2, Math.max(span, 2), height - y - 4);
  }

  function getExtent() {
    let levels = 0;
    for (const entry of layout.values()) levels = Math.max(levels, entry.depth + 1);
    return { leafCount: layout.get(roots[root].node).leafCount, levels };
  }

  function findClickedNode(event) {
    const { leafCount, levels } = getExtent();
    const leafOffset = event.offsetX / overview.clientWidth * leafCount, depth = event.offsetY / overview.clientHeight * levels;
    const isAbove = (entry) => getEdges(entry.id).length && entry.depth <= depth && entry.start <= leafOffset && leafOffset < entry.start + entry.leafCount;
    return [...layout.values()].findLast(isAbove)?.id ?? viewRoot;
  }

  function drawDetails() {
    const node = nodes[selected], steps = [];
    for (let entry = layout.get(selected); entry.parent && steps.length < MAX_PATH_STEPS; entry = entry.parent) {
      const { id } = entry.parent;
      steps.unshift(createHtml("button", { title: nodes[id].text, onclick: () => selectNode(id, id) }, `${nodes[id].name.split(",")[0]} ${entry.edge}`));
    }
    const hidden = layout.get(selected).depth - steps.length;
    const lines = [
      [node.name, createHtml("code", {}, node.text)],
      node.hardware && ["In the circuit", createHtml("code", {}, node.hardware)],
      "rows" in node && ["Reached by", `${formatCount(node.rows, "row")} (${(100 * getRowFraction(selected)).toFixed(1)}%)`],
      steps.length && ["Path", ...(hidden ? [`${formatCount(hidden, "step")}, then `] : []), ...steps],
    ];
    getElement("tree-details").replaceChildren(
      ...lines.filter(Boolean).flatMap(([name, ...content]) => [createHtml("dt", {}, name), createHtml("dd", {}, ...content)]),
    );
  }

  function selectNode(id, rootId) {
    const hadFocus = canvas.contains(document.activeElement);
    selected = id;
    viewRoot = rootId;
    const isPartial = drawBoxes() || viewRoot !== roots[root].node;
    overview.hidden = !(isPartial && roots[root].isTree);
    if (!overview.hidden) drawOverview();
    getElement("tree-up").disabled = getElement("tree-top").disabled = viewRoot === roots[root].node;
    drawDetails();
    if (hadFocus) canvas.querySelector("[aria-pressed=true]")?.focus({ preventScroll: true });
    const sheet = roots[root].isTree ? roots[root].name : "LUTs";
    const { name } = nodes[nodes[selected].name === "sum" ? getEdges(selected)[0][1] : selected];
    document.dispatchEvent(new CustomEvent("node-selected", { detail: { sheet, name } }));
  }

  function openRoot(index) {
    root = getElement("tree-choice").value = index;
    layout = computeLayout(roots[root].node);
    selectNode(roots[root].node, roots[root].node);
  }

  function revealNode(id) {
    if (!layout.has(id)) {
      const index = roots.findIndex(({ node }) => computeLayout(node).has(id));
      if (index < 0) return;
      openRoot(index);
    }
    selectNode(id, (layout.get(id).parent ?? layout.get(id)).id);
  }

  function searchNodes(input) {
    const query = input.trim().toLowerCase(), nameMatches = [], textMatches = [];
    nodes.forEach(({ name, text }, id) => {
      if (name.split(", ").includes(query)) nameMatches.push(id);
      else if (query && text.toLowerCase().includes(query)) textMatches.push(id);
    });
    const result = nameMatches.concat(textMatches);
    const createLink = (id) => createHtml("button", { title: nodes[id].text, onclick: () => revealNode(id) }, nodes[id].name);
    const summary = `${result.length.toLocaleString("en")} found${result.length > MAX_MATCHES ? `; the first ${MAX_MATCHES}` : ""}`;
    getElement("tree-matches").replaceChildren(...(query ? [summary, ...result.slice(0, MAX_MATCHES).map(createLink)] : []));
  }

  if (!roots.length) return;
  populateSelect(getElement("tree-choice"), roots.map(({ name }) => name), openRoot);
  getElement("tree-top").onclick = () => openRoot(root);
  getElement("tree-up").onclick = () => selectNode(viewRoot, layout.get(viewRoot).parent.id);
  getElement("tree-search").oninput = (event) => searchNodes(event.target.value);
  getElement("tree-search").onkeydown = (event) => event.key === "Enter" && getElement("tree-matches").querySelector("button")?.click();
  overview.onclick = (event) => selectNode(findClickedNode(event), findClickedNode(event));
  addEventListener("resize", () => selectNode(selected, viewRoot));
  openRoot(0);
})();
