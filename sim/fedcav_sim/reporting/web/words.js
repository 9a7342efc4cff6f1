// Numbers in words, as phrases.py gives them.

const number = (value, decimals = 0) => value.toLocaleString("en", { maximumFractionDigits: decimals });
const seconds = (value) => `${number(value, value < 1 ? 3 : 1)} s`;

function quantity(value, unit) {
  let power = 0;
  for (; value >= 999.5 && power < 4; power++) value /= 1000;
  return `${Number(value.toPrecision(3))} ${["", "k", "M", "G", "T"][power]}${unit}`;
}
