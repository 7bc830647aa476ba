// Draw the static report's figures. Each is JSON in an attribute, so no text of a user's is ever in a script.
for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout, config } = JSON.parse(chart.dataset.figure);
  const { color, fontFamily } = getComputedStyle(chart);
  Plotly.newPlot(chart, data, { ...layout, font: { color, family: fontFamily } }, config);
}
