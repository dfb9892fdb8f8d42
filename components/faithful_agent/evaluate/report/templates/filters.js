const filters = [...document.querySelectorAll("select[data-key]")];
const cards = [...document.querySelectorAll(".card")];

function show() {
  for (const card of cards) {
    card.hidden = filters.some(({ value, dataset }) => value && !card.dataset[dataset.key].split("|").includes(value));
  }
  document.getElementById("shown").textContent = cards.filter((card) => !card.hidden).length;
}

filters.forEach((filter) => filter.addEventListener("change", show));
if (filters.length) show();
