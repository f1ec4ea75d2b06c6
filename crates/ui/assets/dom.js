/** Helpers for the other modules. */

/**
 * Makes an element. Its children are nodes or plain text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} selector
 * @param {ParentNode} root
 */
export function all(selector, root = document) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/**
 * Listens on every element that matches, now or after a swap.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(target: HTMLElement, event: DocumentEventMap[Type]) => void} listener
 */
export function on(type, selector, listener) {
  /** @param {DocumentEventMap[Type]} event */
  const delegate = (event) => {
    const target = event.target instanceof Element && event.target.closest(selector);
    if (target) listener(/** @type {HTMLElement} */ (target), event);
  };
  // A toggle does not bubble.
  document.addEventListener(type, delegate, type === "toggle");
}

/** @param {EventTarget | null} target */
export function isField(target) {
  return target instanceof Element && target.matches("input:not([type=checkbox], [type=range]), textarea, select");
}

/** @param {string} message */
export function toast(message) {
  document.querySelector(".toast")?.remove();
  const shown = element("div", "toast", message);
  shown.role = "status";
  document.body.append(shown);
  setTimeout(() => shown.remove(), 1500 + message.length * 40);
}
