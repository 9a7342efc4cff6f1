// Numbers in words, as phrases.py gives them.

const number = (value, decimals = 0) => value.toLocaleString("en", { maximumFractionDigits: decimals });
const seconds = (value) => `${number(value, value < 1 ? 3 : 1)} s`;

function quantity(value, unit) {
  let power = 0;
  for (; value >= 999.5 && power < 4; power++) value /= 1000;
  return `${Number(value.toPrecision(3))} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

const spaced = (name) => name.replaceAll("_", " ");

/** "a, b and c". Of more than six, the first five. */
function listed(names) {
  const shown = names.length > 6 ? [...names.slice(0, 5), `${names.length - 5} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}

/** The seconds in "754.5", "1,200 s", "12:34" or "1:02:03", and NaN for anything else. */
function parseTime(text) {
  const plain = text.replace(/\s|s\s*$|,(?=\d{3}(?!\d))/g, "").replace(",", ".");
  if (!/^(\d+:){0,2}(\d+\.?\d*|\.\d+)$/.test(plain)) return NaN;
  return plain.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
}
