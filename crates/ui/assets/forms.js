/** Sends POST forms without leaving the page, so that a refusal, a lost connection or a new sign-in loses no input. */

import { all, element, on } from "./dom.js";
import { OFFLINE, rendered } from "./swap.js";

const UNAUTHORIZED = 401;
const UNCONFIRMED = 428;
/** What fits a cookie once it is encoded. */
const MAX_MESSAGE_BYTES = 3500;

/** @param {string} html */
function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/**
 * @param {HTMLFormElement} form
 * @param {Array<Node | string>} words
 */
function showMistake(form, ...words) {
  form.querySelector(".form-mistake")?.remove();
  if (words.length === 0) return;
  // A new key is shown only once, so it stays.
  document.querySelector("#outcome:not(:has(#new-key))")?.remove();
  const mistake = element("div", "callout bad form-mistake", element("p", "refusal", ...words));
  mistake.role = "alert";
  form.append(mistake);
  mistake.scrollIntoView({ block: "nearest" });
}

/** @param {Response} response */
async function reasonOf(response) {
  const reason = parse(await response.text()).querySelector(".refusal, #error-message");
  return reason ?? element("p", "", `The server answered with status ${response.status}.`);
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} body
 */
function post(form, body) {
  // A field named `action` hides the property.
  return fetch(form.getAttribute("action") ?? "", { method: "POST", body, headers: { "x-form": "1" } });
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
function fieldsOf(form, submitter) {
  const fields = new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));
  if (fields.has("back")) fields.set("back", location.pathname + location.search);
  return fields;
}

/** Resolves to whether the user signed in. */
async function signInAgain() {
  const form = parse(await (await fetch("/sign-in")).text()).querySelector("main form");
  if (!(form instanceof HTMLFormElement)) return false;
  const cancel = Object.assign(element("button", "button quiet", "Cancel"), { type: "button" });
  form.className = "stack";
  form.append(cancel);
  const words = element("p", "muted", "Your sign-in has ended. What you typed is kept, and is sent once you are in.");
  const dialog = element("dialog", "", element("div", "stack", element("h2", "", "Sign in again"), words, form));
  dialog.ariaLabel = "Sign in again";
  cancel.addEventListener("click", () => dialog.close());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    post(form, fieldsOf(form, null))
      .then(async (response) => (response.ok ? dialog.close("in") : showMistake(form, ...(await reasonOf(response)).childNodes)))
      .catch(() => showMistake(form, OFFLINE));
  });
  document.body.append(dialog);
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  dialog.remove();
  return dialog.returnValue === "in";
}

/**
 * Makes the request again if the user had to sign in.
 * @param {() => Promise<Response>} request
 */
export async function whileSignedIn(request) {
  const response = await request();
  return response.status === UNAUTHORIZED && (await signInAgain()) ? request() : response;
}

/** @param {string} address */
export function leaveFor(address) {
  const target = new URL(address, location.href).href;
  history.replaceState(null, "");
  if (target === location.href) location.replace(target);
  else location.assign(target);
}

/**
 * The next page shows the message.
 * @param {string} message
 * @param {string} address
 */
export function leaveWith(message, address) {
  const flash = new URLSearchParams({ message }).toString();
  document.cookie = `spanledger_flash=${flash.slice(0, MAX_MESSAGE_BYTES)}; path=/; max-age=60; samesite=strict`;
  leaveFor(address);
}

/**
 * One at a time. `work` resolves to whether the page is being left, and the form then stays locked.
 * @param {HTMLFormElement} form
 * @param {() => Promise<boolean>} work
 */
export async function sendOnce(form, work) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  showMistake(form);
  const isLeaving = await work().catch((error) => {
    showMistake(form, error instanceof TypeError ? OFFLINE : error.message);
    return false;
  });
  if (!isLeaving) form.ariaBusy = null;
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 * @returns {Promise<boolean>}
 */
async function send(form, fields) {
  const isSignIn = form.closest(".sign-in") !== null;
  const response = await (isSignIn ? post(form, fields) : whileSignedIn(() => post(form, fields)));
  const target = response.headers.get("location");
  if (target) {
    leaveFor(target);
    return true;
  }
  if (response.status === UNCONFIRMED) {
    fields.set("confirmed", "true");
    return confirm((await reasonOf(response)).textContent ?? "") && send(form, fields);
  }
  if (response.ok) {
    showResult(await response.text());
    remember(form);
  } else showMistake(form, ...(await reasonOf(response)).childNodes);
  return false;
}

/** The server's last answer, which Back and a reload show again. */
let resultPage = "";

/** @param {string} page */
function showResult(page) {
  resultPage = page;
  document.getElementById("result")?.replaceChildren(...(parse(page).getElementById("result")?.childNodes ?? []));
  rendered();
}

/** @param {HTMLFormElement} form */
function remember(form) {
  history.replaceState({ fields: [...fieldsOf(form, null)], result: resultPage }, "");
}

function restore() {
  /** @type {{ fields: string[][], result?: string } | null} */
  const remembered = history.state;
  if (!remembered?.fields) return;
  const fields = new URLSearchParams(remembered.fields);
  for (const control of /** @type {HTMLInputElement[]} */ (all("form[data-result] :is(input, select, textarea)[name]"))) {
    if (control.type === "checkbox") control.checked = fields.has(control.name);
    else control.value = fields.get(control.name) ?? control.value;
  }
  if (remembered.result) showResult(remembered.result);
}

on("submit", "form[method=post]", (form, event) => {
  if (event.defaultPrevented || !(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const fields = fieldsOf(form, event.submitter);
  void sendOnce(form, () => send(form, fields));
});

/** @type {number | undefined} */
let typing;

function rememberEditor() {
  typing = undefined;
  const form = document.querySelector("form[data-result]:not([aria-busy])");
  if (form instanceof HTMLFormElement) remember(form);
}

on("input", "form[data-result]", () => {
  clearTimeout(typing);
  // Browsers limit how often the history may be written.
  typing = setTimeout(rememberEditor, 400);
});
addEventListener("beforeunload", () => typing !== undefined && rememberEditor());
on("change", "form[data-result]", (form) => remember(/** @type {HTMLFormElement} */ (form)));

addEventListener("pageshow", () => {
  for (const form of all("form[aria-busy]")) form.ariaBusy = null;
  restore();
});

// A link to the page itself starts over.
on("click", "a[href]", (link) => {
  if (!(link instanceof HTMLAnchorElement) || link.href !== location.href) return;
  clearTimeout(typing);
  typing = undefined;
  history.replaceState(null, "");
});
