// The API's replies, named as in its OpenAPI document. A test holds the fields to that document.

export type Severity = 'critical' | 'warning' | 'info';
export type Labels = Record<string, string>;
export type Samples = Array<[seconds: number, value: number]>;
export type Relation = 'cooled_by' | 'powered_by';

export interface Line {
  label: string;
  times: number[];
  values: Array<number | null>;
  reference: boolean;
}

export interface Plot {
  title: string;
  unit: string;
  lines: Line[];
}

export interface Evidence {
  text: string;
  query: string;
  plot?: Plot | null;
}

export interface Cause {
  cause: string;
  entity: string;
  confidence: 'high' | 'medium' | 'low';
  location: Labels;
  path: string[];
  evidence: Evidence[];
  action: string;
  owner: string;
}

export interface JobLoss {
  id: string;
  gpus: number | null;
  slowdown: number;
}

export interface Correction {
  time: string;
  verdict: 'confirmed' | 'wrong';
  cause: string;
  entity: string;
  note: string;
  author: string;
}

export interface Incident {
  id: string;
  kind: 'slowdown' | 'health' | 'telemetry';
  severity: Severity;
  summary: string;
  start: string;
  detected: string;
  end: string | null;
  jobs: JobLoss[];
  lost_gpu_hours: number | null;
  causes: [Cause, ...Cause[]];
  ruled_out: string[];
  not_seen: string[];
  corrections: Correction[];
}

export interface Incidents {
  incidents: Incident[];
  more: boolean;
}

/** What the GPUs in something add up to: the hottest, their power together, and their mean use. */
export interface Load {
  gpus: number;
  temperature_celsius: number | null;
  power_watts: number | null;
  busy: number | null;
  severity: Severity | null;
}

export interface FloorGpu extends Load {
  entity: string;
  job: string | null;
}

export interface FloorDevice extends Load {
  entity: string;
  kind: string;
  rack_unit: number | null;
  reporting: boolean;
  parts: FloorGpu[];
}

export interface Rack extends Load {
  name: string;
  place: Labels;
  suppliers: string[];
  devices: FloorDevice[];
}

export interface Supplier extends Named {
  relation: Relation;
  severity: Severity | null;
}

export interface Floor extends Load {
  racks: Rack[];
  suppliers: Supplier[];
}

export interface Place {
  name: string;
  kind: string;
  place: Labels;
  namesakes: Labels[];
  depends_on: Link[];
  jobs: string[];
  incidents: Incident[];
}

export interface Named {
  entity: string;
  kind: string;
}

export interface Match extends Named {
  matched: string;
}

export interface Matches {
  matches: Match[];
  more: boolean;
}

export interface Link extends Named {
  relation: Relation;
  direct: boolean;
}

export interface Cable {
  near: string;
  far: string;
  gpus: number[];
}

export interface Allocation {
  job: string;
  entity: string;
  uuid: string;
  instance: string;
  start: string;
  end: string;
}

export interface Reading {
  metric: string;
  unit: string;
  counter: boolean;
  description: string;
  labels: Labels;
  time: string;
  value: number;
}

export interface Entity extends Named {
  device: string;
  place: Labels;
  facts: Labels;
  parts: Named[];
  depends_on: Link[];
  dependants: Link[];
  cables: Cable[];
  jobs: string[];
  allocations: Allocation[];
  readings: Reading[];
  incidents: Incident[];
}

export interface Pace {
  measure: string;
  judged: boolean;
  relative: number | null;
  slowdown: number | null;
}

export interface JobSummary {
  id: string;
  name: string;
  user: string;
  account: string;
  partition: string;
  start: string;
  end: string | null;
  gpus: number | null;
  pace: Pace | null;
  open_incidents: string[];
}

export interface Jobs {
  jobs: JobSummary[];
  more: boolean;
}

export interface Placed extends Allocation {
  place: Labels;
}

export interface Job extends JobSummary {
  placement: Placed[];
  throughput: Samples;
  verdict: string;
  incidents: Incident[];
}

export interface HeatRow {
  entity: string;
  last: string;
  gpus: number;
  culprit: boolean;
  values: Array<number | null>;
}

export interface HeatMap {
  signal: string;
  signals: string[];
  unit: string;
  times: number[];
  rows: HeatRow[];
}

export interface Curve {
  labels: Labels;
  points: Samples;
}

export interface Series {
  metric: string;
  unit: string;
  start: string;
  end: string;
  step: number;
  source: 'victoriametrics' | 'memory';
  warning: string | null;
  series: Curve[];
}

export interface Anomaly {
  entity: string;
  device: string;
  signal: string;
  title: string;
  unit: string;
  time: string;
  value: number | null;
  expected: number | null;
  low: number | null;
  high: number | null;
  score: number | null;
  query: string;
  points?: Samples | null;
}

export interface Anomalies {
  anomalies: Anomaly[];
  more: boolean;
}

export interface Target {
  receiver: string;
  device: string;
  endpoint: string;
  state: 'up' | 'down' | 'pending';
  up: boolean | null;
  reason: string;
  message: string;
  last_success: string | null;
}

export interface Unplaced {
  device: string;
  message: string;
}

export interface Targets {
  targets: Target[];
  unplaced: Unplaced[];
}

export interface Coverage {
  diagnosing: boolean;
  layers: string[];
  not_seen: string[];
  notes: string[];
}
