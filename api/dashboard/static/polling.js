// Asking again and again, for what the event feed does not carry.

const EVERY_MS = 2000;
const REST_MS = 250;

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Keeps `ask`'s latest `value`, and the `error` if the latest try failed, until `signal` aborts. */
export class Poll {
  value = null;
  error = null;
  answeredAt = null;
  #refresh = () => {};

  constructor(ask, signal, onChange) {
    this.#run(ask, signal, onChange);
  }

  /** Ask again without the usual wait. */
  refresh() {
    this.#refresh();
  }

  async #run(ask, signal, onChange) {
    while (!signal.aborted) {
      const began = Date.now();
      const refreshed = new Promise((resolve) => (this.#refresh = resolve));
      try {
        this.value = await ask();
        this.error = null;
        this.answeredAt = Date.now();
      } catch (error) {
        this.error = error;
      }
      if (signal.aborted) return;
      onChange();
      // An API that is slow gets a longer rest.
      await sleep(Math.min(EVERY_MS, REST_MS + Date.now() - began));
      await Promise.race([refreshed, sleep(EVERY_MS - REST_MS)]);
    }
  }
}
