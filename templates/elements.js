// DOM helpers of the tree and circuit viewers. User strings are inserted only as text nodes.

function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const createHtml = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);

const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const getElement = (id) => document.getElementById(id);
const readJson = (id) => JSON.parse(getElement(id).textContent);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const truncateText = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);

// Hue steps of the golden angle give distinct colours for any class count.
const getClassColour = (index) => (index === undefined ? "#94a3b8" : `hsl(${(210 + index * 137.5) % 360} 62% 46%)`);

function populateSelect(select, names, onChange) {
  names.forEach((name, index) => select.append(createHtml("option", { value: index }, name)));
  select.hidden = names.length < 2;
  select.addEventListener("change", () => onChange(Number(select.value)));
}
