// Each workload as a programmer would script it by hand: no journal, retries or limits.
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';

const [workload, base] = process.argv.slice(2);
/** @param {string} path */
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** @param {string} path */
function readRows(path) {
  const [header, ...lines] = readFileSync(path, 'utf8').trimEnd().split('\n').map((line) => line.split(','));
  return lines.map((cells) => Object.fromEntries(header.map((name, index) => [name, cells[index]])));
}

// node:http, because fetch is several times slower.
/** @type {(method: string, body?: string) => Promise<unknown>} */
const sendRequest = (method, body) => new Promise((resolve, reject) => {
  request(base, { method, headers: { 'content-type': 'application/json' } }, (response) => {
    let text = '';
    response.on('data', (chunk) => (text += chunk)).on('end', () => resolve(JSON.parse(text)));
  }).on('error', reject).end(body);
});

/** @param {number} concurrency */
async function postRows(concurrency) {
  const rows = readRows('rows.csv').values();
  await Promise.all(Array.from({ length: concurrency }, async () => {
    for (const row of rows) await sendRequest('POST', JSON.stringify(row));
  }));
  return sendRequest('GET');
}

/** @type {Record<string, () => unknown>} */
const workloads = {
  post: () => postRows(32),
  'post-sequential': () => postRows(1),
  transform() {
    const lines = readRows('rows.csv').map((row) => `${row.id},${row.name.toUpperCase()},${Math.round(Number(row.amount) * 110)}`);
    writeFileSync('out.csv', ['id,name,cents', ...lines, ''].join('\n'), { flush: true });
    const rows = readRows('out.csv');
    return { count: rows.length, last: rows.at(-1) };
  },
  join() {
    const customers = readJson('customers.json');
    return { total: readRows('rows.csv').map((row) => customers[row.customer].rate).reduce((a, b) => a + b) };
  },
  message() {
    /** @type {{rows: {seen: number}[]}} */
    const { rows } = readJson('rows.json');
    for (let pass = 0; pass < 5; pass++) for (const row of rows) row.seen = (row.seen ?? 0) + 1;
    return { seen: rows.reduce((sum, row) => sum + row.seen, 0) };
  },
};
console.log(JSON.stringify(await workloads[workload]()));
