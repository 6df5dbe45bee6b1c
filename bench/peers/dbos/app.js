const { DBOS } = require("@dbos-inc/dbos-sdk");
const { post, postToMock, serve } = require("../common");

const chain = DBOS.registerWorkflow(async function chain({ id, n }) {
  for (let i = 0; i < 10; i++) n = await DBOS.runStep(async () => n + 1, { name: "add" });
  return { id, n };
});

const writes = DBOS.registerWorkflow(async function writes(input) {
  let reply;
  for (let i = 0; i < 3; i++) {
    reply = await DBOS.runStep(() => postToMock(`/write/${input.id}`, input), { name: "post" });
  }
  return reply;
});

// Replay needs a fixed order of steps, so the rows go in groups.
const batch = DBOS.registerWorkflow(async function batch({ rows, concurrency, url }) {
  for (let index = 0; index < rows.length; index += concurrency) {
    const group = rows.slice(index, index + concurrency);
    await Promise.allSettled(group.map((row) => DBOS.runStep(() => post(url, row), { name: "post" })));
  }
  return {};
});

DBOS.setConfig({
  name: "bench",
  systemDatabaseUrl: process.env.DATABASE_URL,
  enableOTLP: false,
  logLevel: "error",
});
DBOS.launch().then(() => serve({ chain, writes, batch }));
