// Arithmetic that the run's page needs throughout.

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const rounded = (value, decimals) => Number(value.toFixed(decimals));

/** The first index from `low` to `high` whose value is above `value`. */
function after(values, value, low = 0, high = values.length) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function range(from, to, step = 1) {
  return Array.from({ length: Math.max(0, Math.ceil((to - from) / step)) }, (_, index) => from + index * step);
}

/** The least of 1, 2, 5, 10, 20 ... that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}
