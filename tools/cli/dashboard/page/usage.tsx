// Charts of CPU, memory and GPU use. Each has the mean over the tasks, in a band of their range.

import {
  Chart,
  type ChartConfiguration,
  Filler,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from "chart.js";
import { useEffect, useRef } from "react";
import type { UsageHistory, UsageSeries } from "./api";
import { formatTime, useColours } from "./parts";

Chart.register(Filler, LinearScale, LineController, LineElement, PointElement, Tooltip);

interface Unit {
  suffix: string;
  size: number;
  // The axis reaches at least this far, so that an idle job's noise does not look like work.
  leastRange: number;
}

const PERCENT: Unit = { suffix: "%", size: 1, leastRange: 100 };
const MIB: Unit = { suffix: " MiB", size: 2 ** 20, leastRange: 1 };
const GIB: Unit = { suffix: " GiB", size: 2 ** 30, leastRange: 1 };
const CLOCK_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400,
];
const MOST_CLOCK_TICKS = 4;

function bytesUnit(series?: UsageSeries): Unit {
  return series && Math.max(...series.most) >= GIB.size ? GIB : MIB;
}

// Returns round times of the local clock.
function clockTicks(from: number, to: number): number[] {
  const least = (to - from) / MOST_CLOCK_TICKS;
  const step = CLOCK_STEPS.find((one) => one >= least) ?? 86_400 * Math.ceil(least / 86_400);
  const zone = 60 * new Date(from * 1000).getTimezoneOffset();
  const ticks = [];
  for (let at = Math.ceil((from - zone) / step) * step + zone; at <= to; at += step) ticks.push(at);
  return ticks;
}

function configure(
  history: UsageHistory,
  series: UsageSeries,
  unit: Unit,
  colour: (name: string) => string,
): ChartConfiguration<"line"> {
  const { start_at: from, step_s: step } = history;
  // All charts have the same axis, although the GPUs' readings may end earlier.
  const to = from + step * Math.max(history.memory?.mean.length ?? 0, series.mean.length);
  const points = (values: number[]) =>
    values.map((value, place) => ({
      x: from + (place + 0.5) * step,
      y: series.readings[place] === "0" ? Number.NaN : value / unit.size,
    }));
  const amount = (value: number | string) => Number(Number(value).toPrecision(3)) + unit.suffix;
  const band = { borderWidth: 0, pointRadius: 0, backgroundColor: colour("band") };
  const axis = { grid: { color: colour("rule"), borderColor: colour("rule") } };
  return {
    type: "line",
    data: {
      datasets: [
        { label: "most", data: points(series.most), fill: "+2", ...band },
        {
          label: "mean",
          data: points(series.mean),
          borderColor: colour("RUNNING"),
          backgroundColor: colour("RUNNING"),
          borderWidth: 2,
          pointRadius: series.mean.length < 20 ? 2 : 0,
        },
        { label: "least", data: points(series.least), ...band },
      ],
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: {
          ...axis,
          type: "linear",
          min: from,
          max: to,
          afterBuildTicks: (scale) => {
            scale.ticks = clockTicks(from, to).map((value) => ({ value }));
          },
          ticks: {
            color: colour("faint"),
            maxRotation: 0,
            callback: (at) => formatTime(Number(at)),
          },
        },
        y: {
          ...axis,
          min: 0,
          suggestedMax: unit.leastRange,
          ticks: { color: colour("faint"), maxTicksLimit: 5, callback: amount },
        },
      },
      plugins: {
        tooltip: {
          displayColors: false,
          callbacks: {
            title: ([item]) => (item ? formatTime(item.parsed.x) : ""),
            label: (item) => `${item.dataset.label} ${amount(item.parsed.y)}`,
          },
        },
      },
    },
  };
}

function UsageChart(props: {
  title: string;
  history: UsageHistory;
  series: UsageSeries;
  unit: Unit;
}) {
  const { title, history, series, unit } = props;
  const colour = useColours();
  const canvas = useRef<HTMLCanvasElement>(null);
  const chart = useRef<Chart<"line">>();
  useEffect(() => () => chart.current?.destroy(), []);
  useEffect(() => {
    const configuration = configure(history, series, unit, colour);
    if (chart.current) {
      chart.current.data = configuration.data;
      chart.current.options = configuration.options ?? {};
      chart.current.update();
    } else if (canvas.current) {
      chart.current = new Chart(canvas.current, configuration);
    }
  }, [history, series, unit, colour]);
  const peak = Number((Math.max(...series.most) / unit.size).toPrecision(3)) + unit.suffix;
  return (
    <figure>
      <figcaption>
        {title} <span className="faint">at most {peak}</span>
      </figcaption>
      <div className="chart">
        <canvas ref={canvas} role="img" aria-label={`${title} over time`} />
      </div>
    </figure>
  );
}

export function Usage({ history, ended }: { history: UsageHistory; ended: boolean }) {
  const chart = (title: string, series: UsageSeries | undefined, unit: Unit) =>
    series &&
    series.mean.length > 0 && (
      <UsageChart title={title} history={history} series={series} unit={unit} />
    );
  if (!history.memory) {
    return <p className="faint">{ended ? "No task was measured." : "No task is measured yet."}</p>;
  }
  return (
    <>
      <div className="charts">
        {chart("CPU", history.cpu_percent, PERCENT)}
        {chart("Memory", history.memory, bytesUnit(history.memory))}
        {chart("GPU", history.gpu_percent, PERCENT)}
        {chart("GPU memory", history.gpu_memory, bytesUnit(history.gpu_memory))}
      </div>
      <p className="faint">The line is the mean, and the band spans all tasks.</p>
    </>
  );
}
