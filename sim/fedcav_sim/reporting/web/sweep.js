// A comparison's page: one metric's charts are shown at a time.

const buttons = [...document.querySelectorAll(".choices button")];
const choices = [...document.querySelectorAll(".choice")];

async function show() {
  delete document.body.dataset.ready;
  await drawCharts();
  dispatchEvent(new Event("resize")); // a chart that was hidden has missed any change of width
  document.body.dataset.ready = "true";
}

for (const button of buttons) {
  button.onclick = () => {
    buttons.forEach((other, index) => {
      other.setAttribute("aria-pressed", other === button);
      choices[index].hidden = other !== button;
    });
    show();
  };
}
await show();
