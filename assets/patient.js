// The patient page. A file of patients is held here, and goes to the server a part at a time.

window.dash_clientside = window.dash_clientside ?? {};
window.dash_clientside.patient = {
  open: (clicks) => Boolean(clicks),

  blank: () => "",

  print(clicks) {
    if (clicks) window.print();
  },

  keepInAddress(modelId) {
    if (modelId) history.replaceState(history.state, "", `?model=${encodeURIComponent(modelId)}`);
  },

  nextPart(file, answer, rowsSoFar) {
    const skip = dash_clientside.no_update;
    const fresh = dash_clientside.callback_context.triggered_id === "patient-many-file";
    if (!file || (!fresh && answer?.file !== file.id)) throw dash_clientside.PreventUpdate;
    const rows = fresh ? file.refused : rowsSoFar.concat(answer.rows);
    const index = fresh ? 0 : answer.index + 1;
    const done = index === file.parts.length;
    const [staged, refused] = [rows.length - file.refused.length, file.refused.length];
    const count = (number) => number.toLocaleString("en");
    const status = done
      ? `Staged: ${count(staged)}. Could not be staged: ${count(refused)}. ${file.notes}`
      : `Staging: ${count(rows.length)} of ${count(file.patients)} patients.`;
    const part = done ? skip : { file: file.id, index, visits: file.parts[index] };
    return [part, rows, status, String(rows.length / file.patients), done, !done, done ? rows : []];
  },
};

// Cells that are copied from a spreadsheet can be pasted into any field of the flow sheet.
document.addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text");
  if (!event.target.closest?.(".flow-sheet") || !/[\t\n]/.test(text.trim())) return;
  event.preventDefault();
  dash_clientside.set_props("patient-pasted", { data: { text, at: Date.now() } });
});

// However much there is to say, the report is one page. This many pixels fit A4 and Letter.
window.addEventListener("beforeprint", () => {
  const report = document.querySelector(".report");
  report?.style.setProperty("--fit", Math.min(1, 945 / report.offsetHeight));
});
