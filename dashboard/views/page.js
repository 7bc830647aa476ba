// Follow links between pages without a reload, which would take seconds.
// Streamlit reruns with the new address when the history changes.
window.vkwatchLinks ??= (event) => {
  const link = event.target.closest?.(".vk a, .js-plotly-plot .annotation a");
  const address = link?.getAttribute("href") ?? link?.getAttribute("xlink:href");
  if (!address || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const url = new URL(address, location.href);
  if (url.origin !== location.origin || address.startsWith("/")) return; // such as /sign-in, which is no page
  event.preventDefault();
  if (url.pathname !== location.pathname) document.querySelector(".stMain")?.scrollTo(0, 0);
  history.pushState({}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
};
document.addEventListener("click", window.vkwatchLinks, true);

window.vkwatchReveal = (selector) =>
  setTimeout(() => document.querySelector(selector)?.scrollIntoView({ behavior: "smooth", block: "nearest" }), 150);
