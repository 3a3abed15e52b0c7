// Searching a flame graph, for both the report and the SVG. A frame has a name, a left edge and a width.
"use strict";

// Ruby's names are full of operators, so the text counts as a pattern only if no name has it as it stands.
function searchFrames(frames, text) {
  const wanted = text.toLowerCase();
  const found = frames.filter((frame) => frame.name.toLowerCase().includes(wanted));
  try {
    const pattern = new RegExp(text, "i");
    return found.length || /\[\]/.test(text) ? found : frames.filter((frame) => pattern.test(frame.name));
  } catch {
    return found;
  }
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

// Of the whole graph, however it is zoomed. What was too small to draw may match too.
function matchedShare(frames, found) {
  const undrawn = frames.filter((frame) => /^\([\d,]+ smaller frames?\)/.test(frame.name));
  const [least, most] = [found, [...found, ...undrawn]].map((some) => ((100 * widthCovered(some)) / widthCovered(frames)).toFixed(1));
  return least === most ? `Matched ${least}% of all` : `Matched at least ${least}% of all; up to ${most}% with frames too small to draw`;
}

// How many rows from the root the widest trunk branches. Garbage collection is a trunk of its own.
function firstBranching(frames) {
  const whole = frames.reduce((widest, frame) => (frame.row === 1 ? Math.max(widest, frame.width) : widest), 0);
  return 1 + frames.reduce((deepest, frame) => (frame.width > 0.8 * whole ? Math.max(deepest, frame.row) : deepest), 0);
}
