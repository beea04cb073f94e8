// A user's program. `api.ts` is generated beside it, and `node.ts` says where the node is.
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";
import { baseUrl, key } from "./node.js";

type Schemas = components["schemas"];

const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });

function answer<T>(reply: { data?: T; error?: Schemas["ProblemDetails"] }): T {
  if (reply.data === undefined) throw new Error(reply.error?.detail);
  return reply.data;
}

const job = answer(
  await client.POST("/v1/jobs", { body: { type: "mail", schedule: { delay: "5m" } } }),
);
const batch = answer(
  await client.POST("/v1/jobs/batch", {
    body: { jobs: [{ type: "mail", payload: { to: 7 }, backoff: { max: "2h" } }] },
  }),
);
const edited = answer(
  await client.PATCH("/v1/jobs/{jobId}", {
    params: { path: { jobId: job.jobId } },
    body: { schedule: job.schedule, deadline: null, priority: 3 },
  }),
);
const limit = answer(
  await client.PUT("/v1/limits/{name}", {
    params: { path: { name: "mail" } },
    body: { perKey: { concurrency: 2 } },
  }),
);
const preview = answer(
  await client.POST("/v1/schedules/preview", { body: { schedule: { cron: "0 8 * * *" } } }),
);
const replayed = answer(
  await client.POST("/v1/dead-letters/replay", { body: { filter: { type: "mail" } } }),
);
const page = answer(await client.GET("/v1/jobs", { params: { query: { type: "mail" } } }));
const refused = await client.POST("/v1/jobs", { body: {} });

// What every answer has needs no check for `undefined`.
const always: [number, string[], boolean] = [edited.priority, job.unreadable, job.overdue];

// @ts-expect-error: a request's required fields stay required.
const lacking: Schemas["PreviewRequest"] = {};
// @ts-expect-error: an answer's schedule has only the keys that were given.
const cron: string | null = job.schedule.cron;

console.log(
  JSON.stringify({
    schedule: edited.schedule,
    backoff: batch.items[0].backoff,
    always,
    perKey: limit.perKey?.concurrency,
    counts: [preview.next.length, replayed.count, page.items.length],
    refused: refused.error?.errors.map((mistake) => mistake.field),
  }),
);
