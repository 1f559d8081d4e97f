// Dash's polyfill replaces these with slow versions, which plotly would call for every point.
// So index.html loads this first, to put the browser's own back.

(() => {
  const globals = { Number, parseFloat, parseInt };
  const { trim } = String.prototype;
  document.addEventListener("DOMContentLoaded", () => {
    Object.assign(window, globals);
    String.prototype.trim = trim;
  });
})();
