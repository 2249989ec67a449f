// Node's assertions are not in a browser.
const text = (value) =>
  JSON.stringify(value, (_, part) =>
    typeof part === "bigint" ? `${part}n` : ArrayBuffer.isView(part) ? [...part] : part,
  );

export function same(got, wanted) {
  if (text(got) !== text(wanted)) throw new Error(`got ${text(got)}, expected ${text(wanted)}`);
}

// `kind` is that of an OrtliteError, or the name of another error's class.
export async function fails(action, kind, words) {
  const error = await (async () => action())().then(
    () => ({ message: "no error" }),
    (thrown) => thrown,
  );
  if ((error.kind ?? error.name) !== kind || !error.message.includes(words)) {
    throw new Error(`got ${error.kind ?? error.name}: ${error.message}; expected ${kind}: ${words}`);
  }
}
