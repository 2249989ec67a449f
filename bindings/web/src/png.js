// Makes a data: address of an image, at once. Only a page's canvas can do that; a worker's answers later, and Node has
// none. There the PNG is written here, without compression.

const SIGNATURE = [0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a];
const MOST_BLOCK_BYTES = 0xffff;

/** @param {number} number */
const bigEndian = (number) => [24, 16, 8, 0].map((shift) => (number >>> shift) & 0xff);

/** @param {ArrayLike<number>[]} parts */
function joined(parts) {
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let end = 0;
  for (const part of parts) {
    bytes.set(part, end);
    end += part.length;
  }
  return bytes;
}

/** @param {Uint8Array} bytes */
function crc32(bytes) {
  const table = Int32Array.from({ length: 256 }, (_, remainder) => {
    for (let bit = 0; bit < 8; ++bit) remainder = (remainder >>> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
    return remainder;
  });
  return ~bytes.reduce((crc, byte) => table[(crc ^ byte) & 0xff] ^ (crc >>> 8), -1);
}

/** @param {Uint8Array} bytes */
function adler32(bytes) {
  let [low, high] = [1, 0];
  for (const byte of bytes) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return (high << 16) | low;
}

/**
 * A zlib stream of stored blocks. Each has: whether it is the last, its length, that length's complement, its bytes.
 * @param {Uint8Array} bytes
 */
function zlibStream(bytes) {
  /** @type {ArrayLike<number>[]} */
  const parts = [[0x78, 0x01]];
  for (let start = 0; start < bytes.length; start += MOST_BLOCK_BYTES) {
    const block = bytes.subarray(start, start + MOST_BLOCK_BYTES);
    const [low, high] = [block.length & 0xff, block.length >> 8];
    parts.push([Number(start + block.length === bytes.length), low, high, 0xff - low, 0xff - high], block);
  }
  return joined([...parts, bigEndian(adler32(bytes))]);
}

/**
 * @param {string} type
 * @param {ArrayLike<number>} content
 */
function chunk(type, content) {
  const checked = joined([new TextEncoder().encode(type), content]);
  return [bigEndian(content.length), checked, bigEndian(crc32(checked))];
}

/** @param {ImageData} image */
function encode({ data, width, height }) {
  // Each row starts with its filter, and 0 is none.
  const rows = Array.from({ length: height }, (_, row) => [[0], data.subarray(4 * width * row, 4 * width * (row + 1))]);
  const header = [...bigEndian(width), ...bigEndian(height), 8, 6, 0, 0, 0]; // 8 bits, RGBA, not interlaced.
  const content = zlibStream(joined(rows.flat()));
  return joined([SIGNATURE, ...chunk("IHDR", header), ...chunk("IDAT", content), ...chunk("IEND", [])]);
}

/** @param {ImageData} image */
export function pngAddress(image) {
  const { width, height } = image;
  const canvas = globalThis.document && Object.assign(document.createElement("canvas"), { width, height });
  canvas?.getContext("2d")?.putImageData(image, 0, 0);
  const address = canvas?.toDataURL();
  if (address?.startsWith("data:image/png")) return address; // Not so if it is too large for a canvas.
  const bytes = encode(image);
  const piece = 8192; // A call takes only so many arguments.
  let text = "";
  for (let start = 0; start < bytes.length; start += piece) {
    text += String.fromCharCode(...bytes.subarray(start, start + piece));
  }
  return `data:image/png;base64,${btoa(text)}`;
}
