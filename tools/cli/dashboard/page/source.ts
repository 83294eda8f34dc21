// Where the page gets its data: from the dashboard's server, or from the report that it is part of.

import type { JobList, JobView, LogBatch, Report, StacksView, TaskView } from "./api";

export type Query = Record<string, string>;

// The dashboard, or the server behind it, cannot be reached. Asking again may help.
export class LostError extends Error {}

const reportElement = document.getElementById("report");
export const report: Report | undefined = reportElement
  ? JSON.parse(reportElement.textContent ?? "")
  : undefined;

const token = new URLSearchParams(location.search).get("token") ?? "";
const NO_ANSWER = "the dashboard does not answer. Is it still running, and your ssh tunnel too?";

// Once a request has begun, only the network can make it fail.
async function overNetwork<T>(transfer: Promise<T>): Promise<T> {
  try {
    return await transfer;
  } catch {
    throw new LostError(NO_ANSWER);
  }
}

async function request(name: string, query: Query, signal: AbortSignal): Promise<Response> {
  const headers = { Authorization: `Bearer ${token}` };
  const url = `api/${name}?${new URLSearchParams(query)}`;
  const response = await overNetwork(fetch(url, { headers, signal }));
  if (response.ok) return response;
  const message = await overNetwork(response.text());
  const lost = response.status === 401 || response.status >= 500;
  throw lost ? new LostError(message) : new Error(message);
}

async function get<T>(name: string, query: Query, signal: AbortSignal): Promise<T> {
  return overNetwork((await request(name, query, signal)).json());
}

function reported<T>(byTask: Record<string, T>, task: string): T {
  const found = Object.entries(byTask).find(([name]) => name === task);
  if (!found)
    throw new Error(`To stay small, the report leaves out the details and stack of ${task}.`);
  return found[1];
}

export function getJobs(search: string, limit: number, signal: AbortSignal): Promise<JobList> {
  return get("jobs", { search, limit: String(limit) }, signal);
}

export async function getJob(job: string, signal: AbortSignal): Promise<JobView> {
  return report ? report.job : get("job", { job }, signal);
}

export async function getTask(job: string, task: string, signal: AbortSignal): Promise<TaskView> {
  return report ? reported(report.tasks, task) : get("task", { job, task }, signal);
}

// An empty task means all.
export async function getStacks(
  job: string,
  task: string,
  signal: AbortSignal,
): Promise<StacksView> {
  if (!report) return get("stacks", { job, task }, signal);
  return task ? reported(report.task_stacks, task) : report.stacks;
}

// Yields batches up to the end of the output. The server sends no faster than they are taken.
export async function* readLogs(query: Query, signal: AbortSignal): AsyncGenerator<LogBatch> {
  const body = (await request("logs", query, signal)).body;
  if (!body) throw new LostError(NO_ANSWER);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unparsed = "";
  for (;;) {
    const { value } = await overNetwork(reader.read());
    if (value === undefined) throw new LostError(NO_ANSWER);
    const lines = (unparsed + value).split("\n");
    unparsed = lines.pop() ?? "";
    for (const line of lines) {
      const batch: LogBatch = JSON.parse(line);
      if (batch.error) throw batch.retry ? new LostError(batch.error) : new Error(batch.error);
      if (batch.end) return;
      yield batch;
    }
  }
}
