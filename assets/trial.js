// The trial page.

window.dash_clientside = window.dash_clientside ?? {};
window.dash_clientside.trial = {
  edits: 0,

  // The fields report every key at once, so that Simulate never reads a stale value.
  async whenSettled() {
    const edit = ++dash_clientside.trial.edits;
    await new Promise((resolve) => setTimeout(resolve, 250));
    return edit === dash_clientside.trial.edits ? edit : dash_clientside.no_update;
  },

  chosen: (...choices) => choices.map((choice) => `is-${choice}`).join(" "),
};
