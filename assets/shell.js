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
