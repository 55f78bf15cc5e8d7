// Requests to the API. The token travels only in a header, which is why EventSource is not used.

const ANSWER_MS = 10_000;
const SILENCE_MS = 15_000; // The API sends a comment every second.

export class ApiError extends Error {
  /** `status` is 0 when there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class Api {
  #token;
  #onRejected;

  constructor(token, onRejected) {
    this.#token = token;
    this.#onRejected = onRejected;
  }

  async request(path, { method = "GET", query, body, signal, timeoutMs = ANSWER_MS } = {}) {
    const timeout = AbortSignal.timeout(timeoutMs);
    try {
      const either = signal ? AbortSignal.any([signal, timeout]) : timeout;
      return await (await this.#send(method, path, query, either, body)).json();
    } catch (error) {
      throw explained(error, timeout.aborted && timeoutMs);
    }
  }

  /** Yields the events of each chunk as a list, and an empty list as soon as it is connected. */
  async *events(after, signal) {
    const ending = new AbortController();
    const expectMore = () => setTimeout(() => ending.abort(), SILENCE_MS);
    let silence = expectMore();
    try {
      const either = AbortSignal.any([signal, ending.signal]);
      const response = await this.#send("GET", "events", { after }, either);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      yield [];
      for (let rest = ""; ; ) {
        const { done, value } = await reader.read();
        if (done) return;
        clearTimeout(silence);
        silence = expectMore();
        const messages = (rest + value).replaceAll("\r\n", "\n").split("\n\n");
        rest = messages.pop();
        yield messages.flatMap(parseMessage);
      }
    } catch (error) {
      throw explained(error, ending.signal.aborted && SILENCE_MS);
    } finally {
      clearTimeout(silence);
      ending.abort();
    }
  }

  async #send(method, path, query, signal, data) {
    const given = Object.entries(query ?? {}).filter(([, value]) => value != null);
    const search = given.length ? `?${new URLSearchParams(given)}` : "";
    const headers = { Authorization: `Bearer ${this.#token}` };
    if (data) headers["Content-Type"] = "application/json";
    const options = { method, headers, signal, body: data && JSON.stringify(data) };
    // Relative, so that a proxy may serve Covey under a prefix.
    const response = await fetch(`v1/${path}${search}`, options);
    if (response.ok) return response;
    const body = await response.json().catch(() => null);
    const message = body?.error?.message ?? `the answer was HTTP ${response.status}`;
    if (response.status === 401) this.#onRejected();
    throw new ApiError(response.status, message);
  }
}

export function pathOf(plural, namespace, name) {
  return ["namespaces", namespace, plural, name].map(encodeURIComponent).join("/");
}

function parseMessage(message) {
  const lines = message.split("\n").filter((line) => line.startsWith("data:"));
  if (!lines.length) return [];
  const data = JSON.parse(lines.map((line) => line.slice("data:".length)).join("\n"));
  if (data.error) throw new ApiError(data.error.code === "gone" ? 410 : 503, data.error.message);
  return [data];
}

function explained(error, waited) {
  if (error instanceof ApiError) return error;
  if (waited) return new ApiError(0, `the API did not answer for ${waited / 1000} s`);
  if (error instanceof SyntaxError) return new ApiError(0, "the answer was not the API's");
  return new ApiError(0, "the API cannot be reached");
}
