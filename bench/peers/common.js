// Shared by the peers that are written as code: the call to the mock, and a minimal HTTP front door.
const http = require("node:http");
const { json } = require("node:stream/consumers");

const agent = new http.Agent({ keepAlive: true });
const POST = { agent, method: "POST", headers: { "Content-Type": "application/json" } };

/**
 * POSTs a body, and rejects on any status but 200.
 * @param {string} url
 * @param {object} body
 * @returns {Promise<unknown>} The reply's JSON.
 */
const post = (url, body) =>
  new Promise((resolve, reject) => {
    http
      .request(url, POST, (res) => {
        let text = "";
        res.on("data", (chunk) => (text += chunk));
        res.on("end", () =>
          res.statusCode === 200 ? resolve(JSON.parse(text)) : reject(new Error(`HTTP ${res.statusCode}`)),
        );
      })
      .on("error", reject)
      .end(JSON.stringify(body));
  });

exports.post = post;

/** @type {(path: string, body: object) => Promise<unknown>} */
exports.postToMock = (path, body) => post(process.env.MOCK_URL + path, body);

/**
 * Serves `POST /<name>` from `handlers[name](body)`.
 * @param {Record<string, Handler>} handlers
 */
exports.serve = (handlers) =>
  http
    .createServer({ keepAliveTimeout: 0 }, async (req, res) => {
      res.setHeader("Content-Type", "application/json");
      try {
        const handler = handlers[req.url.slice(1)];
        res.end(JSON.stringify(await handler(await json(req))));
      } catch (error) {
        res.statusCode = 500;
        res.end(JSON.stringify({ error: String(error) }));
      }
    })
    .listen(Number(process.env.PORT), "127.0.0.1");
