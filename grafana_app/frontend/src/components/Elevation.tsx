import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { useStyles2 } from '@grafana/ui';

import type { FloorDevice, FloorGpu } from '../api/types';
import { entityView } from '../host/views';
import { inWords, natural } from './format';
import { SeverityIcon } from './SeverityBadge';
import { type ColourBy, describe, measured, type Shading, useShading } from './shading';
import { ViewLink } from './ViewLink';

const [UNIT_PIXELS, ROW_PIXELS, MOST_PIXELS] = [11, 34, 88];

/** A rack from the front. The map gives a device's lowest unit and not its height, so it is drawn at that unit. */
export function Elevation({ devices, colourBy }: { devices: FloorDevice[]; colourBy: ColourBy }) {
  const styles = useStyles2(getStyles);
  const shading = useShading(
    colourBy,
    devices.flatMap((device) => device.parts),
  );
  const ordered = [...devices].sort((a, b) => (b.rack_unit ?? -1) - (a.rack_unit ?? -1) || natural(a.entity, b.entity));
  return (
    <>
      <ol className={styles.rack} aria-label="Devices, from the top">
        {ordered.map((device, index) => {
          const units =
            device.rack_unit === null ? 0 : (ordered[index - 1]?.rack_unit ?? device.rack_unit) - device.rack_unit;
          return (
            <li
              key={device.entity}
              style={{ height: Math.min(MOST_PIXELS, Math.max(ROW_PIXELS, units * UNIT_PIXELS)) }}
            >
              <small title={device.rack_unit === null ? 'The map gives no rack unit' : undefined}>
                {device.rack_unit === null ? '–' : `U${device.rack_unit}`}
              </small>
              <div className={styles.device}>
                <ViewLink to={entityView(device.entity)}>{device.entity}</ViewLink>
                <SeverityIcon severity={device.severity} />
                <small>
                  {inWords(device.kind)}
                  {!device.reporting && ', not monitored'}
                </small>
                <GpuCells gpus={device.parts} {...{ shading, colourBy }} />
              </div>
            </li>
          );
        })}
      </ol>
      {shading.legend}
    </>
  );
}

function GpuCells({ gpus, shading, colourBy }: { gpus: FloorGpu[]; shading: Shading; colourBy: ColourBy }) {
  const styles = useStyles2(getStyles);
  return (
    <span className={styles.gpus}>
      {gpus.map((gpu) => (
        <ViewLink
          key={gpu.entity}
          plain
          to={entityView(gpu.entity)}
          title={describe(gpu.entity, gpu)}
          aria-label={describe(gpu.entity, gpu)}
          style={shading.paint(gpu)}
        >
          {colourBy === 'health' ? gpu.entity.match(/\/gpu(\d+)$/)?.[1] : measured(gpu, colourBy)}
          <SeverityIcon severity={gpu.severity} size={13} />
        </ViewLink>
      ))}
    </span>
  );
}

/** A node's GPUs side by side. */
export function GpuCards({ gpus, colourBy }: { gpus: FloorGpu[]; colourBy: ColourBy }) {
  const styles = useStyles2(getStyles);
  const shading = useShading(colourBy, gpus);
  return (
    <>
      <div className={styles.cards}>
        {gpus.map((gpu) => (
          <ViewLink key={gpu.entity} plain to={entityView(gpu.entity)} aria-label={describe(gpu.entity, gpu)}>
            <i style={shading.paint(gpu)} />
            <span>
              {gpu.entity.slice(gpu.entity.lastIndexOf('/') + 1)} <SeverityIcon severity={gpu.severity} />
            </span>
            <b>{measured(gpu, 'temperature')}</b>
            <small>
              {measured(gpu, 'power')} · {measured(gpu, 'use')} use
            </small>
            <small>{gpu.job ? `Job ${gpu.job}` : 'No job'}</small>
          </ViewLink>
        ))}
      </div>
      {shading.legend}
    </>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  rack: css({
    margin: 0,
    padding: theme.spacing(1, 1, 1, 0),
    listStyle: 'none',
    background: theme.colors.background.canvas,
    border: `2px solid ${theme.colors.border.strong}`,
    borderRadius: theme.shape.radius.default,
    li: { display: 'flex', alignItems: 'flex-end' },
    small: { ...theme.typography.bodySmall, color: theme.colors.text.secondary },
    'li > small': { flex: '0 0 44px', textAlign: 'center', lineHeight: '31px' },
  }),
  device: css({
    display: 'flex',
    flex: 1,
    alignItems: 'center',
    gap: theme.spacing(1),
    minWidth: 0,
    height: 31,
    padding: theme.spacing(0, 0.5, 0, 1),
    whiteSpace: 'nowrap',
    background: theme.colors.background.primary,
    border: `1px solid ${theme.colors.border.medium}`,
    borderRadius: 2,
    '> a, > small': { overflow: 'hidden', textOverflow: 'ellipsis' },
  }),
  gpus: css({
    display: 'flex',
    gap: 3,
    marginLeft: 'auto',
    minWidth: 0,
    a: {
      position: 'relative',
      width: 46,
      fontSize: 11,
      lineHeight: '21px',
      height: 21,
      textAlign: 'center',
      borderRadius: 2,
    },
    'a:hover': { outline: `1px solid ${theme.colors.text.primary}` },
    svg: { position: 'absolute', top: -5, right: -3 },
  }),
  cards: css({
    display: 'grid',
    gridTemplateColumns: 'repeat(auto-fit, minmax(124px, 1fr))',
    gap: theme.spacing(1),
    a: {
      display: 'grid',
      paddingBottom: theme.spacing(1),
      overflow: 'hidden',
      color: theme.colors.text.primary,
      background: theme.colors.background.secondary,
      border: `1px solid ${theme.colors.border.weak}`,
      borderRadius: theme.shape.radius.default,
      '&:hover': { borderColor: theme.colors.text.primary },
      '> :not(i)': { padding: theme.spacing(0, 1) },
      '> span': { display: 'flex', alignItems: 'center', justifyContent: 'space-between' },
    },
    i: { height: 6, marginBottom: theme.spacing(0.75) },
    b: { fontSize: 20, fontWeight: theme.typography.fontWeightMedium },
    small: { ...theme.typography.bodySmall, color: theme.colors.text.secondary },
  }),
});
