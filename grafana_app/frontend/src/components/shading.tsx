// How racks, devices and GPUs are coloured, and the legend that says so.
import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { useStyles2, useTheme2 } from '@grafana/ui';
import type { ReactNode } from 'react';

import type { Load } from '../api/types';
import {
  hatched,
  inkOn,
  type Range,
  rangeOf,
  SCALE_GRADIENT,
  scaleColour,
  SEVERITIES,
  severityColour,
} from './colours';
import { capital, percent, quantity } from './format';
import { SeverityIcon } from './SeverityBadge';

export type ColourBy = 'health' | 'temperature' | 'power' | 'use';

export const COLOUR_OPTIONS: Array<{ value: ColourBy; label: string }> = [
  { value: 'health', label: 'Health' },
  { value: 'temperature', label: 'Temperature' },
  { value: 'power', label: 'Power' },
  { value: 'use', label: 'Use' },
];

export const asColourBy = (given: string | undefined): ColourBy =>
  COLOUR_OPTIONS.find((each) => each.value === given)?.value ?? 'health';

const MEASURES = {
  temperature: { field: 'temperature_celsius', unit: 'Cel', title: 'Hottest GPU' },
  power: { field: 'power_watts', unit: 'W', title: 'GPU power' },
  use: { field: 'busy', unit: '1', title: 'GPU use' },
} as const;

export const measured = (load: Load, by: Exclude<ColourBy, 'health'>) =>
  by === 'use' ? percent(load.busy) : quantity(load[MEASURES[by].field], MEASURES[by].unit, by === 'power' ? 3 : 2);

export function describe(name: string, load: Load): string {
  const readings = load.gpus
    ? [measured(load, 'temperature'), measured(load, 'power'), `${percent(load.busy)} use`]
    : [];
  return `${name}: ${[load.severity ?? 'no open incident', ...readings].join(', ')}`;
}

const isRead = (load: Load) => [load.temperature_celsius, load.power_watts, load.busy].some((value) => value !== null);

export interface Shading {
  /** `reporting` matters only for what has no GPUs. What has some must have a reading of one now. */
  paint: (load: Load, reporting?: boolean) => { background: string; color: string };
  legend: ReactNode;
}

/** The scale spans `loads`. */
export function useShading(by: ColourBy, loads: Load[]): Shading {
  const theme = useTheme2();
  const inks = new Map<string, string>();
  const inked = (background: string) => {
    inks.set(background, inks.get(background) ?? inkOn(theme, background));
    return { background, color: inks.get(background)! };
  };
  if (by === 'health') {
    return {
      paint: (load, reporting) =>
        inked(
          load.severity || (load.gpus ? isRead(load) : reporting)
            ? severityColour(theme, load.severity)
            : hatched(theme),
        ),
      legend: <HealthLegend />,
    };
  }
  const { field, unit, title } = MEASURES[by];
  const range: Range | undefined = by === 'use' ? [0, 1] : rangeOf(loads.map((each) => each[field]));
  return {
    paint: (load) => inked(load[field] === null || !range ? hatched(theme) : scaleColour(load[field], range)),
    legend: <ScaleLegend title={title} unit={unit} range={range} />,
  };
}

function HealthLegend() {
  const styles = useStyles2(getStyles);
  const theme = useTheme2();
  return (
    <div className={styles.legend}>
      {SEVERITIES.map((severity) => (
        <span key={severity}>
          <SeverityIcon severity={severity} /> {capital(severity)}
        </span>
      ))}
      <span>
        <i style={{ background: severityColour(theme, null) }} /> No open incident
      </span>
      <span>
        <i style={{ background: hatched(theme) }} /> Not monitored, or silent
      </span>
    </div>
  );
}

export function ScaleLegend({ title, unit, range }: { title: string; unit: string; range: Range | undefined }) {
  const styles = useStyles2(getStyles);
  const theme = useTheme2();
  return (
    <div className={styles.legend}>
      <span>{title}</span>
      {range && (
        <span>
          {quantity(range[0], unit)} <i style={{ background: SCALE_GRADIENT, width: 120 }} /> {quantity(range[1], unit)}
        </span>
      )}
      <span>
        <i style={{ background: hatched(theme) }} /> No reading
      </span>
    </div>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  legend: css({
    display: 'flex',
    flexWrap: 'wrap',
    gap: theme.spacing(0.5, 2),
    color: theme.colors.text.secondary,
    fontSize: theme.typography.bodySmall.fontSize,
    '> span': { display: 'inline-flex', alignItems: 'center', gap: theme.spacing(0.75) },
    i: { width: 14, height: 10, borderRadius: 2 },
  }),
});
