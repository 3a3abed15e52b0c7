// Adjustments that CSS cannot make. Every page reads well without them.

// A long name may break after `/` or `::`, or before `#`. Browsers would also break `rack-3.0.0`, `--gem`,
// `#<Cart>` and `18 kB`, so those are kept whole. In a table, a part that is still too long, as the method
// of a compiled view is, may break after `_`.
const LONG_PART = 36;
const FRAGILE = /\S-|#<|\d [kMG]?B\b/;

function markBreaks(node) {
  const isInTable = node.parentNode.closest("td");
  const splitIfLong = (part) => (isInTable && part.length > LONG_PART ? part.split(/(?<=[^_]_)/) : part);
  const keepWhole = (part) => Object.assign(document.createElement("span"), { className: "whole", textContent: part });
  const parts = node.data.split(/(?<=\/|::|\s)(?![kMG]?B\b)|(?<=\w)(?=#)/).flatMap(splitIfLong);
  const marked = parts.flatMap((part, place) => {
    const word = part.trimEnd();
    const space = part.slice(word.length);
    const isLast = place === parts.length - 1;
    return [FRAGILE.test(word) && word.length <= LONG_PART ? keepWhole(word) : word, space || isLast ? space : document.createElement("wbr")];
  });
  node.replaceWith(...marked);
}

for (const element of document.querySelectorAll("td:not(.number, .key), dd, h1, h2, h3, main p:not(.code)")) {
  const [walker, nodes] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  nodes.filter((node) => /\S{20}/.test(node.data) || FRAGILE.test(node.data)).forEach(markBreaks);
}

// A link to a section must not put its heading under the sticky header, whose height depends on the window.
const header = document.querySelector("header");
const clearHeader = () => document.documentElement.style.setProperty("--header-height", `${header.offsetHeight}px`);
new ResizeObserver(clearHeader).observe(header);
clearHeader();

const markChosenBar = () => document.querySelectorAll(".bars a[href]").forEach((bar) => (bar.ariaCurrent = bar.hash === location.hash ? "true" : null));
addEventListener("hashchange", markChosenBar);
markChosenBar();
