// Runs in the page, to find when a step began, and when its changes in sight and all its changes
// were painted.

(() => {
  const QUIET_MS = 500; // with no change and no request, the page is taken to be complete
  const PROGRESS = "progress, .mantine-Loader-root, .dash-spinner, [data-loading], ._dash-loading";
  const ARRIVING = "#content [data-dash-is-loading=true], .dash-graph--pending";
  const FAULTS = ".mantine-Alert-root[style*=red], .mantine-Notification-root[style*=red], .job [role=alert]";
  const PARTS = ".dash-graph, .card";
  const step = { began: 0, seen: 0, changed: 0, shown: false, armed: false };
  let pending = 0;
  let dirty = false;
  let dirtyInSight = false;
  const outOfSight = new WeakSet();
  const sight = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) outOfSight[isIntersecting ? "delete" : "add"](target);
  });

  const painted = new MessageChannel(); // a message sent from a frame arrives after its paint
  painted.port1.onmessage = () => {
    step.changed = performance.now();
    step.shown ||= Boolean(document.querySelector(".dash-graph--pending")); // no timer runs in a drawing
    if (dirtyInSight) step.seen = step.changed;
    dirty = dirtyInSight = false;
  };
  const change = (inSight = false) => {
    dirtyInSight ||= inSight;
    if (!dirty) requestAnimationFrame(() => painted.port2.postMessage(0));
    dirty = true;
  };
  const track = (promise) => {
    pending++;
    return promise.finally(() => (pending--, change()));
  };
  const visible = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());

  // Jobs that follow a fit keep polling and redrawing their panels, which is not the page's time.
  const fetch = window.fetch;
  window.fetch = (address, options) => {
    if (/jobs-timer|wake-queue/.test(options?.body)) return fetch(address, options);
    return track(fetch(address, options).then(async (answer) => (await answer.clone().blob(), answer)));
  };
  new MutationObserver((records) => {
    for (const { target, addedNodes } of records) {
      const element = target.closest ? target : target.parentElement;
      if (element?.closest("#content, [role=dialog]") && !element.closest(".job")) {
        change(!outOfSight.has(element.closest(PARTS)));
      }
      for (const node of addedNodes) {
        if (node.tagName !== "SCRIPT" || !node.src || document.readyState === "loading") continue;
        track(new Promise((done) => ["load", "error"].forEach((type) => node.addEventListener(type, done))));
      }
    }
  }).observe(document, { subtree: true, childList: true, characterData: true, attributeFilter: ["d", "hidden"] });
  setInterval(() => document.querySelectorAll(PARTS).forEach((part) => sight.observe(part)), 50);

  setInterval(() => {
    if (pending || dirty || document.querySelector(".job:not([hidden])")) {
      step.shown ||= visible(`${PROGRESS}, ${ARRIVING}`).length > 0;
    }
  }, 100);

  const begin = () => {
    const now = performance.now();
    Object.assign(step, { began: now, seen: now, changed: now, shown: false });
    performance.clearResourceTimings();
  };
  performance.setResourceTimingBufferSize(1e5);
  // The browser's own event is the start, since Playwright first waits for the control to be still.
  for (const type of ["pointerdown", "input"]) {
    addEventListener(type, () => step.armed && ((step.armed = false), begin()), true);
  }

  window.watch = {
    arm: () => (begin(), (step.armed = true)),
    complete: () => !pending && !dirty && performance.now() - step.changed > QUIET_MS,
    result: () => ({
      seconds: (step.seen - step.began || step.changed - step.began) / 1000,
      whole: (step.changed - step.began) / 1000,
      showedProgress: step.shown,
      sent: performance
        .getEntries()
        .filter((entry) => entry.startTime >= step.began)
        .reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0),
      faults: visible(`${FAULTS}, .empty:has(.icon-warning)`).map((e) => e.innerText.replace(/\s+/g, " ").slice(0, 200)),
    }),
  };
})();
