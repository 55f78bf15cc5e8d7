// Promote, pause, resume and undo.

import { actions } from "../actions.js";

export function rolloutActions(context, path, name, onDone) {
  const verb = (title, warning) => ({
    title,
    route: ({ regions }) => `${path}/${regions ? "regions" : "rollout"}/${title.toLowerCase()}`,
    question: warning && `${title} the rollout of ${name}?`,
    warning: ({ regions }) => [warning, regions && ` This acts on ${regions.join(", ")}.`],
  });
  return actions(context, {
    noun: "rollout",
    verbs: {
      promote: verb("Promote", "The canaries take over, and the other slots are updated."),
      pause: verb("Pause"),
      resume: verb("Resume"),
      undo: verb("Undo", "The last successful spec that differs is deployed as a new version."),
    },
    onDone() {
      context.cluster.status.refresh();
      onDone();
    },
  });
}
