// When plotly loads and draws. It holds the page's only thread, so what is in sight goes first.

(() => {
  const PAUSE_MS = 150; // before each figure out of sight, to let the page paint and take input
  const waiting = new Map(); // of each figure, the start of its drawing
  let drawing = 0;
  let timer;

  // It reports after a paint, so the text around a figure and the sign of progress come first.
  const sight = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) release(target);
  });

  function release(graph) {
    sight.unobserve(graph);
    waiting.get(graph)?.();
    waiting.delete(graph);
  }

  function releaseNextSoon() {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const [next] = waiting.keys();
      const arriving = document.querySelector("#content [data-dash-is-loading=true]");
      if (next && (drawing || arriving)) releaseNextSoon();
      else if (next) release(next);
    }, PAUSE_MS);
  }

  function turn(graph) {
    return new Promise((start) => {
      waiting.set(graph, start);
      sight.observe(graph);
      releaseNextSoon();
    });
  }

  function inTurns(library) {
    const { react, Plots } = library;
    library.react = async (graph, figure) => {
      if (!graph.data) graph.style.minHeight = `${figure.layout?.height ?? 0}px`; // keeps its place
      await turn(graph);
      releaseNextSoon();
      // If the user has left meanwhile, Dash must not go on to the next figure in its queue.
      if (!graph.isConnected) return new Promise(() => {});
      drawing++;
      try {
        return await react(graph, figure);
      } finally {
        graph.style.minHeight = "";
        drawing--;
        releaseNextSoon();
      }
    };
    // Dash resizes each new graph, which would draw it a second time.
    const { resize } = Plots;
    Plots.resize = async (graph) => {
      const drawn = graph.querySelector(".main-svg");
      const differs = (side) => Math.abs(drawn[side] - graph[side]) > 1;
      if (drawn && (differs("clientWidth") || differs("clientHeight"))) await resize(graph);
    };
  }

  let plotly;
  Object.defineProperty(window, "Plotly", {
    get: () => plotly,
    set(value) {
      if (value?.react && value !== plotly) inTurns(value);
      plotly = value;
    },
  });

  function load(src) {
    if (document.querySelector(`script[src="${src}"]`)) return;
    // A graph waits for whatever is here, until the script puts the library in its place.
    plotly = new Promise((onload) => {
      const onerror = () => (plotly = undefined);
      document.body.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
    });
  }

  // Plotly is slow to start, so it does so while the server works or the user reads.
  const mayHaveFigures = /\/(cohorts\/|models\/|patient|trial|compare)/.test(location.pathname);
  const starting = setInterval(() => {
    const src = window._dashPlotlyJSURL;
    if (!src || !(mayHaveFigures || document.querySelector("#content h1"))) return;
    clearInterval(starting);
    setTimeout(load, mayHaveFigures ? 0 : 800, src);
  }, 20);
})();
