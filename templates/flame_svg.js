// Replaces the controls and the search of inferno's script, and opens a deep graph where it branches.
// flame_svg.rs appends SEARCH_INDEX and IS_COMPARISON.
const ROW_HEIGHT = 20;
const BAR_HEIGHT = 60;
const FOUND_COLOUR = "#e879f9";

function drawnFrames() {
  const rects = [...document.querySelectorAll("#frames > g > rect")];
  const rootY = rects.reduce((lowest, rect) => Math.max(lowest, Number(rect.getAttribute("y"))), 0);
  return rects.map((rect) => ({
    rect,
    name: frameName(rect.parentNode.querySelector("title").textContent),
    left: Number(rect.getAttribute("fg:x")),
    width: Number(rect.getAttribute("fg:w")),
    row: (rootY - Number(rect.getAttribute("y"))) / ROW_HEIGHT,
  }));
}

// A title ends in the frame's size. In a comparison, its change comes before that.
function frameName(title) {
  const name = title.replace(/ \([^(]*\)$/, "");
  return IS_COMPARISON ? name.replace(/ [+-][\d,.]+( \S+)?$/, "") : name;
}

function htmlElement(name, properties, ...children) {
  const element = Object.assign(document.createElementNS("http://www.w3.org/1999/xhtml", name), properties);
  element.append(...children);
  return element;
}

function svgElement(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  element.append(...children);
  return element;
}

search = (text) => {
  const all = drawnFrames();
  const { found, status } = text ? searchFlame(all, SEARCH_INDEX, text, total_samples) : { found: [], status: "" };
  for (const { rect } of all) orig_load(rect, "fill");
  for (const { rect } of found) {
    orig_save(rect, "fill");
    rect.setAttribute("fill", FOUND_COLOUR);
  }
  document.getElementById("query").value = text;
  Object.assign(document.getElementById("matched"), { textContent: status, title: status });
  const { s, ...others } = get_params();
  if (text !== (s ?? "")) history.replaceState(null, "", parse_params(text ? { ...others, s: text } : others));
};

search_prompt = () => document.getElementById("query").focus();

// Takes one of inferno's controls out of the picture, and returns its text.
function takeText(id) {
  const element = document.getElementById(id);
  element.remove();
  return element.textContent;
}

// The title, the controls and the explanation are set as HTML, which fits itself to the window.
function topBar() {
  const [title, subtitle] = ["title", "subtitle", "unzoom", "search", "matched"].map(takeText);
  unzoombtn = htmlElement("button", { id: "unzoom", className: "hide" }, "Reset zoom");
  const box = htmlElement("input", { id: "query", type: "search", placeholder: "Search: text or /pattern/", ariaLabel: "Search the graph" });
  box.oninput = () => search(box.value);
  const controls = htmlElement("div", {}, htmlElement("b", { title }, title), unzoombtn, box);
  const bar = htmlElement("div", { id: "bar" }, controls, htmlElement("output", { id: "matched" }), htmlElement("p", {}, subtitle));
  return svgElement("foreignObject", { width: "100%", height: BAR_HEIGHT }, bar);
}

// Keeps the top bar and the line of details in view while a tall graph scrolls.
function pinControls() {
  const root = document.documentElement;
  const details = document.getElementById("details");
  const detailsY = Number(details.getAttribute("y"));
  const top = topBar();
  const bottom = svgElement("g", {}, svgElement("rect", { y: detailsY - 14, width: "100%", height: 22, fill: "#fff" }), details);
  root.append(top, bottom);
  const follow = () => {
    top.setAttribute("y", scrollY);
    bottom.setAttribute("transform", `translate(0 ${Math.min(0, scrollY + innerHeight - detailsY - 8)})`);
  };
  ["scroll", "resize"].forEach((event) => addEventListener(event, follow));
  const branchY = detailsY - ROW_HEIGHT * firstBranching(drawnFrames());
  if (root.height.baseVal.value > innerHeight) scrollTo(0, (get_params().y ?? branchY) - 0.8 * innerHeight);
  follow();
}

const initInferno = init;
init = (event) => {
  initInferno(event);
  pinControls();
};
