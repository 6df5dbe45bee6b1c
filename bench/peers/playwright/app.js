const { chromium } = require("playwright-core");
const { serve } = require("../common");

/**
 * @template T
 * @param {(page: import("playwright-core").Page) => Promise<T>} job
 */
async function runOnNewPage(job) {
  // Playwright's default flags already turn off background networking, sync and component updates.
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  try {
    return await job(await browser.newPage());
  } finally {
    await browser.close();
  }
}

serve({
  browser: ({ id, rounds }) =>
    runOnNewPage(async (page) => {
      await page.goto(`${process.env.MOCK_URL}/form`);
      const confirmations = [];
      for (let i = 0; i < rounds; i++) {
        for (const field of "abcde") await page.locator(`#${field}`).fill(`${id}-${field}${i}`);
        await page.locator("#submit").click();
        confirmations.push(await page.locator("#confirmation").textContent());
      }
      return { id, confirmations };
    }),

  django: ({ id, rounds, password }) =>
    runOnNewPage(async (page) => {
      const confirmations = [];
      for (let index = 0; index < rounds; index++) {
        await page.goto(`${process.env.DJANGO_URL}/admin/shop/order/add/`);
        if (page.url().includes("/login/")) {
          await page.locator("#id_username").fill("robot");
          await page.locator("#id_password").fill(password);
          await page.locator("[type=submit]").click();
        }
        await page.locator("#id_number").fill(`${id}-${index}`);
        await page.locator("#id_product").fill(`Product ${index}`);
        await page.locator("#id_quantity").fill(String(index + 1));
        await page.locator("#id_shipping").selectOption({ label: "By air" });
        await page.locator("[name=_save]").click();
        confirmations.push(await page.locator(".messagelist .success a").textContent());
      }
      return { id, confirmations };
    }),
});
