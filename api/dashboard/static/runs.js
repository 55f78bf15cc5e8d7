// Reading jobs and runs. Runs are many, so a page asks only for those that it shows.

const BAD = ["failed", "unknown", "missed"];

export const isBad = (state) => BAD.includes(state);
export const isActive = ({ status }) => ["pending", "running"].includes(status.state);
export const isFailing = (job) => isBad(job.status.lastRun?.state);
export const ofAJob = (run) => run.metadata.owner?.kind === "Job";

export function scheduleOf({ spec: { schedule } }) {
  return schedule && `${schedule.cron} ${schedule.timeZone}`;
}

/** A poll that also asks again whenever the feed has news of any run. */
export function pollRuns({ cluster, poll, signal }, question) {
  const polled = poll(question);
  cluster.addEventListener("run", () => polled.refresh(), { signal });
  return polled;
}

/** A job's runs, or a service's hooks and one-offs, the newest first. */
export function pollRunsOf(context, namespace, name) {
  const newestFirst = (a, b) => new Date(b.spec.due) - new Date(a.spec.due);
  return pollRuns(context, async () => {
    const { items } = await context.ask("runs", { query: { namespace, job: name } });
    return items.sort(newestFirst);
  });
}
