// Counts POSTs and their distinct bodies. A GET returns both counts and resets them. Prints its URL at start.
import { createServer } from 'node:net';

/** @type {string[]} */
let bodies = [];
/** @param {string} body */
const reply = (body) => `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n${body}`;

const server = createServer({ noDelay: true }, (socket) => {
  let buffer = '';
  socket.setEncoding('latin1').on('error', () => {}).on('data', (chunk) => {
    buffer += chunk;
    const headEnd = buffer.indexOf('\r\n\r\n') + 4;
    if (headEnd < 4 || buffer.length < headEnd + Number(/content-length: (\d+)/i.exec(buffer)?.[1] ?? 0)) return;
    if (buffer.startsWith('POST')) {
      bodies.push(buffer.slice(headEnd));
      socket.write(reply('{"ok":true}'));
    } else {
      socket.write(reply(JSON.stringify({ posts: bodies.length, distinct: new Set(bodies).size })));
      bodies = [];
    }
    buffer = '';
  });
}).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`));
