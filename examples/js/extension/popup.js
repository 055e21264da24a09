// Sends the form to the service worker, and shows what it says.

const form = /** @type {HTMLFormElement} */ (document.querySelector('form'));
const output = /** @type {HTMLOutputElement} */ (document.querySelector('output'));
/** @type {chrome.runtime.Port | undefined} */
let port;

form.addEventListener('submit', (event) => {
  event.preventDefault();
  port?.disconnect();
  port = chrome.runtime.connect();
  // Never `innerHTML`: a model's words are not markup.
  port.onMessage.addListener((text) => (output.textContent = text));
  port.postMessage(Object.fromEntries(new FormData(form)));
});
