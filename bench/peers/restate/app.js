const http2 = require("node:http2");
const restate = require("@restatedev/restate-sdk");
const { post, postToMock } = require("../common");

const bench = restate.service({
  name: "bench",
  handlers: {
    async chain(ctx, { id, n }) {
      for (let i = 0; i < 10; i++) n = await ctx.run("add", () => n + 1);
      return { id, n };
    },
    async writes(ctx, input) {
      let reply;
      for (let i = 0; i < 3; i++) reply = await ctx.run("post", () => postToMock(`/write/${input.id}`, input));
      return reply;
    },
    // Replay needs a fixed order of steps, so the rows go in groups.
    async batch(ctx, { rows, concurrency, url }) {
      for (let index = 0; index < rows.length; index += concurrency) {
        const group = rows.slice(index, index + concurrency);
        await restate.RestatePromise.all(group.map((row) => ctx.run("post", () => post(url, row))));
      }
      return {};
    },
    async signalled(ctx, input) {
      const { id, promise } = ctx.awakeable();
      await ctx.run("register", () => postToMock("/register", { url: `/restate/awakeables/${id}/resolve` }));
      const value = await promise;
      return ctx.run("post", () => postToMock(`/write/${input.id}`, { value }));
    },
  },
});

http2
  .createServer(restate.createEndpointHandler({ services: [bench] }))
  .listen(Number(process.env.PORT), "127.0.0.1");
