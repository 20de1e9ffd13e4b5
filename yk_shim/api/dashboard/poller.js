// Repeating one job: never twice at once, never in a hidden tab, and less often when it is slow.

const REST_PER_WORK = 5;
const LONGEST_REST_MS = 30_000;

export class Poller {
  paused = false;
  #job;
  #restMs;
  #timer;
  #running = new AbortController();

  constructor() {
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) clearTimeout(this.#timer);
      else if (!this.paused) this.#run();
    });
  }

  /** Runs `job(signal)` now, even while paused. The signal says that its result is no longer wanted. */
  start(job, restMs) {
    this.#job = job;
    this.#restMs = restMs;
    this.#run();
  }

  setPaused(paused) {
    this.paused = paused;
    if (paused) clearTimeout(this.#timer);
    else this.#run();
  }

  async #run() {
    clearTimeout(this.#timer);
    this.#running.abort();
    const { signal } = (this.#running = new AbortController());
    const started = performance.now();
    await this.#job(signal);
    if (signal.aborted || this.paused || document.hidden) return;
    const earned = Math.min(REST_PER_WORK * (performance.now() - started), LONGEST_REST_MS);
    this.#timer = setTimeout(() => this.#run(), Math.max(this.#restMs, earned));
  }
}
