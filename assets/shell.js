// Navigation and the session.

window.dps = {
  href: (path) => document.body.dataset.prefix + path,
  csrfToken: () => document.cookie.match(/(?:^|; )_csrf_token=([^;]*)/)?.[1] ?? "",
};

window.dash_clientside = window.dash_clientside ?? {};
window.dash_clientside.shell = {
  markSection(path) {
    const section = (address) => address.slice(dps.href("").length).split("/")[0];
    const current = section(path ?? "").replace("compare", "models");
    for (const link of document.querySelectorAll("#sections a")) {
      link.ariaCurrent = section(link.pathname) === current ? "page" : null;
    }
    return path;
  },
};

document.addEventListener("click", async (event) => {
  if (!event.target.closest(".sign-out")) return;
  await fetch(dps.href("sign-out"), { method: "POST", headers: { "X-CSRFToken": dps.csrfToken() } });
  location.assign(dps.href("sign-in"));
});

// Plotly is slow to start, so it does so while the user reads, and not when a figure is wanted.
function loadPlotly() {
  const src = window._dashPlotlyJSURL;
  if (!src || document.querySelector(`script[src="${src}"]`)) return;
  // A graph waits for whatever is here, until the script puts the library in its place.
  window.Plotly = new Promise((onload) => {
    const onerror = () => delete window.Plotly;
    document.body.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}
const firstPage = setInterval(() => {
  if (!document.querySelector("#content h1")) return;
  clearInterval(firstPage);
  setTimeout(loadPlotly, 800);
}, 200);

// Dash shows nothing when a request fails, so an ended session or a stopped server would look frozen.
new PerformanceObserver((list) => {
  for (const { name, responseStatus } of list.getEntries()) {
    if (responseStatus === 401) location.assign(dps.href("sign-in"));
    if (!name.includes("/_dash-update-component")) continue;
    const failed = responseStatus === 0 || responseStatus >= 500;
    document.getElementById("unreachable").hidden = !failed;
    // A poll that fails leaves its timer off. The next answer sets the timer as it should be.
    const retrying = { disabled: false, interval: 2000, max_intervals: -1 };
    if (failed) dash_clientside.set_props("jobs-timer", retrying);
  }
}).observe({ type: "resource" });
