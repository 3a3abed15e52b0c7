// Replaces the search of inferno's script, keeps its controls in view, and opens a deep graph where it branches.
const ROW_HEIGHT = 20;

function drawnFrames() {
  const rects = [...document.querySelectorAll("#frames > g > rect")];
  const rootY = Math.max(...rects.map((rect) => Number(rect.getAttribute("y"))));
  return rects.map((rect) => ({
    rect,
    name: rect.parentNode.querySelector("title").textContent.replace(/ \([^(]*\)$/, ""),
    left: Number(rect.getAttribute("fg:x")),
    width: Number(rect.getAttribute("fg:w")),
    row: (rootY - Number(rect.getAttribute("y"))) / ROW_HEIGHT,
  }));
}

search = (text) => {
  const all = drawnFrames();
  const found = searchFrames(all, text);
  for (const { rect } of found) {
    orig_save(rect, "fill");
    rect.setAttribute("fill", searchcolor);
  }
  searching = 1;
  history.replaceState(null, "", parse_params({ ...get_params(), s: text }));
  searchbtn.classList.add("show");
  searchbtn.firstChild.nodeValue = "Reset Search";
  matchedtxt.classList.remove("hide");
  matchedtxt.firstChild.nodeValue = matchedShare(all, found);
};

// The bars cover frames only while the graph's own margins are out of view.
function pinControls() {
  const root = document.documentElement;
  const height = root.height.baseVal.value;
  const bar = (ids, y) => {
    const [group, back] = ["g", "rect"].map((name) => document.createElementNS(root.namespaceURI, name));
    Object.entries({ y, width: "100%", height: 32, fill: "#fff" }).forEach(([name, value]) => back.setAttribute(name, value));
    group.append(back, ...ids.map((id) => document.getElementById(id)));
    return root.appendChild(group);
  };
  const detailsY = Number(document.getElementById("details").getAttribute("y"));
  const [top, bottom] = [bar(["title", "unzoom", "search"], 0), bar(["details", "matched"], detailsY - 14)];
  bottom.firstChild.setAttribute("height", 22);
  const follow = () => {
    top.setAttribute("transform", `translate(0 ${scrollY})`);
    bottom.setAttribute("transform", `translate(0 ${Math.min(0, scrollY + innerHeight - detailsY - 8)})`);
  };
  ["scroll", "resize"].forEach((event) => addEventListener(event, follow));
  const branchY = detailsY - ROW_HEIGHT * firstBranching(drawnFrames());
  if (height > innerHeight) scrollTo(0, get_params().y ? get_params().y - 0.8 * innerHeight : branchY - 0.8 * innerHeight);
  follow();
}

addEventListener("load", pinControls);
