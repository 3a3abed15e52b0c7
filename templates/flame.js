// Zooming and searching the flame graphs of a page. The zoom stands in the URL as #SECTION/FRAME.
for (const flame of document.querySelectorAll(".flame > div")) {
  const ROW_HEIGHT = 20;
  const read = (button) => ({
    button,
    name: button.textContent,
    row: parseFloat(button.style.top) / ROW_HEIGHT,
    left: parseFloat(button.style.left),
    width: parseFloat(button.style.width),
  });
  const frames = [...flame.children].map(read);
  const section = flame.closest("section");
  const frameOf = (button) => frames.find((frame) => frame.button === button);

  const reset = Object.assign(document.createElement("button"), { className: "reset", textContent: "Reset zoom", disabled: true });
  const indexJson = document.querySelector(`script[data-index-for~="${section.id}"]`)?.textContent;
  let index;
  const [search, status] = searchBox(`${section.id}.find`, "Search: text or /pattern/", "Search the graph", (text) => {
    if (text && indexJson) index ??= JSON.parse(indexJson);
    const result = text ? searchFlame(frames, index, text, Number(flame.dataset.weight)) : { found: [], status: "" };
    const found = new Set(result.found);
    frames.forEach((frame) => frame.button.classList.toggle("found", found.has(frame)));
    return result.status;
  });
  flame.parentNode.before(search, reset, status);

  const zoom = (into) => {
    for (const frame of frames) {
      const left = Math.max(0, (frame.left - into.left) / into.width);
      const right = Math.min(1, (frame.left + frame.width - into.left) / into.width);
      frame.button.hidden = (right - left) * into.width < 0.001;
      Object.assign(frame.button.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    }
    reset.disabled = into === frames[0];
  };
  const choose = (frame) => {
    zoom(frame);
    history.replaceState(null, "", `#${section.id}${frame === frames[0] ? "" : `/${frames.indexOf(frame)}`}`);
    return frame;
  };
  const scrollToRow = (row) => (flame.parentNode.scrollTop = (row - 3) * ROW_HEIGHT);
  const followLink = () => {
    const [id, number] = location.hash.slice(1).split("/");
    const linked = id === section.id && /^\d+$/.test(number) && frames[number];
    if (!linked) return;
    zoom(linked);
    scrollToRow(linked.row);
    section.scrollIntoView();
  };

  reset.onclick = () => choose(frames[0]);
  flame.onclick = (event) => frameOf(event.target) && choose(frameOf(event.target));
  flame.onkeydown = (event) => {
    const here = frameOf(event.target);
    const inRow = (step) => frames.filter((frame) => frame.row === here.row + step && !frame.button.hidden);
    const moves = {
      ArrowLeft: () => inRow(0).findLast((frame) => frame.left < here.left),
      ArrowRight: () => inRow(0).find((frame) => frame.left > here.left),
      ArrowUp: () => inRow(-1).findLast((frame) => frame.left <= here.left + 0.001),
      ArrowDown: () => inRow(1).find((frame) => frame.left >= here.left - 0.001 && frame.left < here.left + here.width - 0.001),
      Escape: () => choose(frames[0]),
    };
    if (event.key in moves) {
      event.preventDefault();
      moves[event.key]()?.button.focus();
    }
  };
  frames[0].button.tabIndex = 0;
  scrollToRow(firstBranching(frames));
  addEventListener("hashchange", followLink);
  followLink();
}
