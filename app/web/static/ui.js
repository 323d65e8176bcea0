"use strict";

const version = document.getElementById("version");
version.addEventListener("change", () => version.form.submit());

document.querySelector("textarea")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.submit();
});

// The number under a slider, with no more digits than a drag can mean.
function valueOf(slider) {
  const isLogarithmic = slider.dataset.scale === "log";
  const [low, high] = [slider.dataset.low, slider.dataset.high].map((end) => (isLogarithmic ? Math.log1p(end) : +end));
  const at = low + ((high - low) * slider.value) / 100;
  if (isLogarithmic) return Math.round(Math.expm1(at).toPrecision(2));
  if ("whole" in slider.dataset) return Math.round(at - slider.dataset.shift);
  return Number(at.toFixed(Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(high - low) + 0.5)))));
}

function draw(slider, value) {
  const chart = slider.closest(".chart");
  chart.querySelector("output").textContent = value;
  for (const end of ["x1", "x2"]) chart.querySelector(".threshold").setAttribute(end, slider.value);
  for (const bar of chart.querySelectorAll("rect")) {
    const mean = Number(bar.dataset.mean);
    const drops = { "<": mean < value, "<=": mean <= value, ">": mean > value, ">=": mean >= value };
    bar.setAttribute("class", drops[slider.dataset.operator] ? "dropped" : "kept");
  }
}

for (const rule of document.querySelectorAll(".rule")) {
  const panel = rule.querySelector(".trial");
  const moved = new Map();

  // One question at a time. An answer that is out of date leads to the next.
  async function ask() {
    if (panel.hasAttribute("aria-busy")) return;
    panel.setAttribute("aria-busy", "true");
    const question = () => new URLSearchParams([["at", version.value], ...moved]).toString();
    for (let asked; moved.size && asked !== question(); ) {
      asked = question();
      try {
        const answer = await (await fetch(`try?${asked}`)).text();
        if (moved.size) panel.innerHTML = answer; // The server has escaped every value in it.
      } catch {
        panel.textContent = "There is no answer. Is calve ui still running?";
      }
    }
    panel.removeAttribute("aria-busy");
  }

  rule.addEventListener("input", ({ target: slider }) => {
    moved.set(slider.name, valueOf(slider));
    draw(slider, valueOf(slider));
    ask();
  });

  rule.addEventListener("click", ({ target }) => {
    if (!target.matches(".reset")) return;
    moved.clear();
    panel.replaceChildren();
    for (const slider of rule.querySelectorAll("input")) {
      slider.value = slider.defaultValue;
      draw(slider, slider.dataset.now);
    }
  });
}
