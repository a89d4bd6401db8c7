// Draws with Plotly in the page's colours. The script is fetched when the first chart needs it.

import { el, failure, fill } from "./dom.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
let loading = null;

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads tags and entities in every string. */
export const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function loadPlotly() {
  loading ??= new Promise((resolve) => {
    const onload = () => resolve(window.Plotly);
    const onerror = () => resolve((loading = null));
    document.head.append(el("script", { src: "assets/plotly.min.js", onload, onerror }));
  });
  return loading;
}

/**
 * `draw` takes a function that makes `{traces, x, y}`, to call again when the colours change.
 * A chart without axes leaves out `x` and `y`.
 */
export function plot(label, signal) {
  const node = el("div.chart", { role: "img", "aria-label": label });
  let make = null;

  async function render() {
    if (!make) return;
    const Plotly = await loadPlotly();
    // A chart that is not on the page yet is drawn when it gets its size.
    if (signal.aborted || !node.clientWidth) return;
    if (!Plotly) return fill(node, failure("The charts could not be loaded. Reload the page."));
    const { traces, x, y } = make();
    await Plotly.react(node, traces, layout(node, x, y), { displayModeBar: false });
  }

  const resizing = new ResizeObserver(render);
  resizing.observe(node);
  dark.addEventListener("change", render, { signal });
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    window.Plotly?.purge(node);
  });

  function draw(maker) {
    make = maker;
    render();
  }

  return { node, draw };
}

function layout(node, x, y) {
  // Fixed ranges, or a finger on a chart could not scroll the page.
  const axis = ({ title, ...rest }) => ({
    title: { text: title, standoff: 8 },
    gridcolor: colour("line"),
    zeroline: false,
    // Plotly would write 31k and 20µ.
    exponentformat: "e",
    minexponent: 7,
    separatethousands: true,
    ticklabelstandoff: 4,
    automargin: true,
    fixedrange: true,
    ...rest,
  });
  return {
    width: node.clientWidth,
    height: node.clientHeight,
    margin: x ? { l: 48, r: 8, t: 8, b: 40 } : { l: 1, r: 1, t: 18, b: 18 },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    showlegend: true,
    legend: {
      orientation: "h",
      x: 0,
      y: 1.02,
      yanchor: "bottom",
      itemclick: false,
      itemdoubleclick: false,
    },
    hovermode: "closest",
    ...(x && { xaxis: axis(x), yaxis: axis(y) }),
  };
}
