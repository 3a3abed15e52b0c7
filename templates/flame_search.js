// Searches a flame graph, for both the report and the SVG. A frame has a name, a row, a left edge and a width.
"use strict";

const isRemainder = (frame) => /^\([\d,]+ smaller frames?\)/.test(frame.name);
// The root, and the frames that stand for several others, have names that heapscope made up.
const isMadeUp = (frame) => frame.row === 0 || isRemainder(frame) || /^\([\d,]+ frames of middleware/.test(frame.name);

// Returns the frames to highlight, and a sentence with the share of what matches.
// A profile has an `index`, which flame_search.rs writes, and `graphWeight` is what its root frame weighs.
function searchFlame(frames, index, text, graphWeight) {
  const query = parseQuery(text, index);
  if (!query) return { found: [], status: "That is not a valid regular expression." };
  const found = frames.filter((frame) => !isMadeUp(frame) && (query.matches(frame.name) || query.matchesCutOff?.(frame.name)));
  const drawnWeight = (graphWeight * widthCovered(found)) / widthCovered(frames);
  const status = index ? profileStatus(index, query, drawnWeight) : heapStatus(frames, found);
  return { found, status: (query.isPattern ? "As a pattern: " : "") + status };
}

// Ruby's names are full of operators, as in `Array#*` and `valid?`, so only /this/ is a pattern.
// The whole name of a method chooses that method alone, as it does for `heapscope inspect`.
function parseQuery(text, index) {
  if (index?.methods.some(([name]) => name === text)) {
    const isStartOfIt = (name) => name.endsWith("…") && text.startsWith(name.slice(0, -1));
    return { wholeName: text, matches: (name) => name === text, matchesCutOff: isStartOfIt };
  }
  const source = text.match(/^\/(.+)\/$/)?.[1];
  if (!source) return { text, matches: (name) => name.toLowerCase().includes(text.toLowerCase()) };
  try {
    const pattern = new RegExp(source, "i");
    return { isPattern: true, matches: (name) => pattern.test(name) };
  } catch {
    return null;
  }
}

// Frames that were too small to draw may match too, and so may the rest of a name that was cut off.
function heapStatus(frames, found) {
  const unseen = frames.filter((frame) => isRemainder(frame) || frame.name.endsWith("…"));
  const [least, most, whole] = [found, [...found, ...unseen], frames].map(widthCovered);
  const share = shareInWords(least, most, whole);
  return `${share} of this graph matches${share.startsWith("Between") ? "; some frames are too small to search" : ""}.`;
}

function profileStatus(index, query, drawnWeight) {
  const methods = index.methods.filter(([name]) => query.matches(name));
  const isComplete = index.hasAllMethods || query.wholeName !== undefined;
  const scope = index.chosenBy ? ` after ${index.chosenBy}` : "";
  if (!methods.length && isComplete) {
    const advice = /[|^$\\]|\.[*+]/.test(query.text ?? "") ? " For a regular expression, write /pattern/." : "";
    return `No method matches${scope}.${advice}`;
  }
  const [least, most] = weightBounds(index, query, methods, isComplete);
  const count = `${methods.length.toLocaleString("en")} method${methods.length === 1 ? "" : "s"}`;
  const what = isComplete ? (query.wholeName ?? (methods.length === 1 ? methods[0][0] : count)) : `${count}, and perhaps some too small to search`;
  return `${shareInWords(least, most, index.whole)} of the whole profile${scope} is in ${what}.${drawingNote(drawnWeight, least)}`;
}

// Says so if the highlighted frames are visibly less than the share that was stated.
function drawingNote(drawnWeight, weight) {
  if (drawnWeight >= 0.98 * weight) return "";
  return ` This graph folds or leaves out ${drawnWeight ? "some" : "all"} of those frames.`;
}

// The least and the most that the samples with any of `methods` can weigh. They differ only if the
// index lacks some stacks, and never for a single method, whose total is known.
function weightBounds(index, query, methods, isComplete) {
  const stacks = (index.stacks ??= layOut(index));
  const found = stacks.filter((stack) => stack.name !== undefined && query.matches(stack.name));
  const unknown = stacks.filter((stack) => stack.name === undefined);
  const totals = methods.map(([, total]) => total);
  const least = totals.reduce((a, b) => Math.max(a, b), widthCovered(found));
  const sum = isComplete ? totals.reduce((a, b) => a + b, 0) : Infinity;
  return [least, Math.max(least, Math.min(sum, widthCovered([...found, ...unknown])))];
}

// Gives each stack of the index a left edge and a width, as if it were drawn.
function layOut({ nodes, methods }) {
  const nextLeft = [0];
  return nodes.slice(1).map(([parent, method, width]) => {
    const left = nextLeft[parent];
    nextLeft[parent] += width;
    nextLeft.push(left);
    return { name: methods[method]?.[0], left, width };
  });
}

// A stack that has several of the frames counts once.
function widthCovered(frames) {
  let [covered, edge] = [0, 0];
  for (const { left, width } of [...frames].sort((a, b) => a.left - b.left)) {
    covered += Math.max(0, left + width - Math.max(edge, left));
    edge = Math.max(edge, left + width);
  }
  return covered;
}

// Bounds are rounded outwards, so that they stay true.
function shareInWords(least, most, whole) {
  const [low, high] = [least, most].map((part) => 100 * (part / whole));
  if (oneDecimal(low) === oneDecimal(high)) return `${oneDecimal(low)}%`;
  const [floor, ceiling] = [Math.floor(10 * low + 1e-6), Math.ceil(10 * high - 1e-6)];
  return `Between ${(floor / 10).toFixed(1)}% and ${(ceiling / 10).toFixed(1)}%`;
}

// Rust rounds a tie such as 6.25 to the even digit. Doing the same keeps the page equal to `top`.
function oneDecimal(value) {
  return (value % 1 === 0.25 ? value - 0.01 : value).toFixed(1);
}

// How many rows from the root the widest trunk branches. Garbage collection is a trunk of its own.
function firstBranching(frames) {
  const whole = frames.reduce((widest, frame) => (frame.row === 1 ? Math.max(widest, frame.width) : widest), 0);
  return 1 + frames.reduce((deepest, frame) => (frame.width > 0.8 * whole ? Math.max(deepest, frame.row) : deepest), 0);
}
