// The SVG and PNG buttons of a figure card.

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-figure-format]");
  const card = button?.closest(".card");
  const graph = card?.querySelector(".js-plotly-plot");
  if (!graph) return;
  const format = button.dataset.figureFormat;
  const words = card.querySelector("h2").textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu);
  await Plotly.downloadImage(graph, {
    format,
    filename: words?.join("-") ?? "figure",
    width: graph.clientWidth,
    height: graph.clientHeight,
    scale: format === "png" ? 4 : 1, // over 300 dots an inch
  });
  dash_clientside.set_props("figure-saved", { data: `${location.href} ${Date.now()}` });
});
