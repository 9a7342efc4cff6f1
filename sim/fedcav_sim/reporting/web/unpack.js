// Reads what packing.py writes.

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, int32: Int32Array, float64: Float64Array };

/** The facts and arrays in one object, those named `part.name` under their part. */
async function unpack(base64) {
  const text = atob(base64),
    packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const { facts, arrays } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  for (const [name, type, shape] of arrays) {
    const array = new ARRAYS[type](shape.reduce((product, size) => product * size, 1));
    const raw = new Uint8Array(array.buffer),
      width = array.BYTES_PER_ELEMENT;
    for (let plane = 0; plane < width; plane++) {
      for (let i = plane; i < raw.length; i += width) raw[i] = bytes[at++];
    }
    if (type !== "float64") for (let i = 1; i < array.length; i++) array[i] += array[i - 1];
    facts[name] = array;
  }
  const whole = {};
  for (const [key, value] of Object.entries(facts)) {
    const [part, name] = key.split(".");
    if (name) (whole[part] ??= {})[name] = value;
    else whole[part] = value;
  }
  return whole;
}
