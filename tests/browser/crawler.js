/** Reads pages as text and follows their links, which is far quicker than a browser. */

import assert from "node:assert/strict";

const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', "#x27": "'", "#39": "'" };
const AT_ONCE = 3;

function attribute(tag, name) {
  const value = new RegExp(`\\s${name}="([^"]*)"`).exec(tag)?.[1];
  return value?.replaceAll(/&([#\w]+);/g, (entity, name) => ENTITIES[name] ?? entity);
}

/** The numbers that an attribute holds, in the page's order. */
export function numbers(html, name) {
  return [...html.matchAll(new RegExp(`\\s${name}="([^"]+)"`, "g"))].map(([, number]) => Number(number));
}

/** The links to this server, each with the figure that it stands for. */
export function links(html, base) {
  const tags = [...html.matchAll(/<a\s[^>]*>/g)].map(([tag]) => ({ href: attribute(tag, "href"), value: attribute(tag, "data-value") }));
  return tags.filter(({ href }) => href?.startsWith("/")).map(({ href, value }) => ({ url: new URL(href, base), value }));
}

export async function read(url, headers = {}) {
  const response = await fetch(url, { headers });
  const html = await response.text();
  assert.equal(response.status, 200, `${url}: ${/id="error-message">(.*?)<\/p>/.exec(html)?.[1] ?? ""}`);
  return html;
}

/** Visits each item, a few at a time, and fails with all that went wrong. */
export async function visitAll(items, visit) {
  const [waiting, failures] = [items.values(), []];
  const work = async () => {
    for (const item of waiting) await visit(item).catch((error) => failures.push(error.message));
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  assert.equal(failures.length, 0, `${failures.length} of ${items.length} failed:\n${failures.slice(0, 20).join("\n")}`);
}
