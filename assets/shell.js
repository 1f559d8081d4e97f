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

// Dash shows nothing when a request is refused, so a session that has ended would look frozen.
new PerformanceObserver((list) => {
  if (list.getEntries().some((entry) => entry.responseStatus === 401)) {
    location.assign(dps.href("sign-in"));
  }
}).observe({ type: "resource" });
