// A comparison's page: one metric's charts are shown at a time.

const buttons = [...document.querySelectorAll(".choices button")];
const choices = [...document.querySelectorAll(".choice")];

function choose(metric) {
  if (!buttons.some((button) => button.value === metric)) return;
  buttons.forEach((button, index) => {
    button.setAttribute("aria-pressed", button.value === metric);
    choices[index].hidden = button.value !== metric;
  });
}

async function show() {
  delete document.body.dataset.ready;
  await drawCharts();
  dispatchEvent(new Event("resize")); // a chart that was hidden has missed any change of width
  document.body.dataset.ready = "true";
}

for (const button of buttons) {
  button.onclick = () => {
    choose(button.value);
    show();
  };
}
offerTables();
pinNames();
keepView(() => buttons.find((button) => button.ariaPressed === "true")?.value, choose);
await show();
