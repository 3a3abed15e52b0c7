// Adjustments that CSS cannot make. Every page reads well without them.

// A link to a section must not put its heading under the sticky header, whose height depends on the window.
const header = document.querySelector("header");
const clearHeader = () => document.documentElement.style.setProperty("--header-height", `${header.offsetHeight}px`);
new ResizeObserver(clearHeader).observe(header);
clearHeader();

// A long name may break after `/` or `::`, or before `#`, but not at the hyphen in `rack-3.0.0` or `--gem`.
// A part that is still too long, as the method of a compiled view is, may also break after `_`.
function markBreaks(node) {
  const LONG_PART = 36;
  const parts = node.data.split(/(?<=\/|::|\s)|(?<=\w)(?=#)/).flatMap((part) => (part.length > LONG_PART ? part.split(/(?<=[^_]_)/) : part));
  const keepWhole = (part) => Object.assign(document.createElement("span"), { className: "whole", textContent: part });
  const marked = parts.flatMap((part) => {
    const word = part.trimEnd();
    const isHyphenated = word.includes("-") && word.length <= LONG_PART;
    return [isHyphenated ? keepWhole(word) : word, part.slice(word.length) || document.createElement("wbr")];
  });
  node.replaceWith(...marked);
}

for (const element of document.querySelectorAll("td:not(.number, .key), dd, h1, h2, h3, main p:not(.code)")) {
  const [walker, nodes] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  nodes.filter((node) => /\S{20}|\S-/.test(node.data)).forEach(markBreaks);
}

const markChosenBar = () => document.querySelectorAll(".bars a[href]").forEach((bar) => (bar.ariaCurrent = bar.hash === location.hash ? "true" : null));
addEventListener("hashchange", markChosenBar);
markChosenBar();
