// The messages of ../api.proto, which describes their fields. A message that is unset is missing.

export type Look =
  | "PLAIN"
  | "PENDING"
  | "RUNNING"
  | "WAITING"
  | "SUCCEEDED"
  | "STOPPED"
  | "ODD"
  | "FAILED"
  | "AT_FAULT";

export interface Fact {
  label: string;
  text: string;
  link: string;
}

export interface JobRow {
  id: string;
  name: string;
  state: string;
  look: Look;
  ended: boolean;
  created_at: number;
  duration: string;
  tasks: number;
  restarts: number;
  user: string;
  hosts: string;
  command: string;
  note: string;
}

export interface JobList {
  jobs: JobRow[];
  matching: number;
}

export interface TaskKind {
  label: string;
  look: Look;
  count: number;
}

export interface TaskMap {
  kinds: TaskKind[];
  roles: string[];
  host_names: string[];
  host_sizes: number[];
  range_kinds: number[];
  range_roles: number[];
  range_first_indices: number[];
  range_sizes: number[];
}

export interface TaskSummary {
  task: string;
  host: string;
  state: string;
  look: Look;
  why: string;
}

export interface TimeSpent {
  kind: string;
  seconds: number;
  duration: string;
}

export interface AttemptView {
  number: number;
  begun_at: number;
  time: TimeSpent[];
  duration: string;
  summary: string;
  details: string;
}

export interface UsageSeries {
  // JSON carries 64-bit numbers as strings.
  readings: string[];
  least: number[];
  mean: number[];
  most: number[];
}

export interface UsageHistory {
  start_at: number;
  step_s: number;
  cpu_percent?: UsageSeries;
  memory?: UsageSeries;
  gpu_percent?: UsageSeries;
  gpu_memory?: UsageSeries;
}

export interface JobView {
  row: JobRow;
  headline: string;
  details: string;
  facts: Fact[];
  urls: Fact[];
  notices: { at: number; text: string }[];
  map: TaskMap;
  odd_tasks: TaskSummary[];
  more_odd_tasks: number;
  attempts: AttemptView[];
  time: TimeSpent[];
  host_timeline: string;
  usage: UsageHistory;
}

export interface TaskView {
  summary: TaskSummary;
  facts: Fact[];
  error: string;
}

export interface StacksView {
  caption: string;
  text: string;
  read_at: number;
}

export interface LogBatch {
  lines: string[];
  unfinished: string;
  end: boolean;
  error: string;
  retry: boolean;
}

export interface Report {
  made_at: number;
  job: JobView;
  stacks: StacksView;
  tasks: Record<string, TaskView>;
  task_stacks: Record<string, StacksView>;
  log_lines: string[];
  log_caption: string;
}
