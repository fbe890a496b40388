import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { Badge, Stack, useStyles2 } from '@grafana/ui';
import type { ReactNode } from 'react';

import type { Labels } from '../api/types';
import type { View } from '../host/host';
import { entityView, LEVELS, placeView } from '../host/views';
import { inWords } from './format';
import { ViewLink } from './ViewLink';

interface HeadingProps {
  title: string;
  kind?: string;
  place?: Labels;
  /** The device that a part belongs to. */
  device?: string;
  children?: ReactNode;
}

export function Heading({ title, kind, place = {}, device, children }: HeadingProps) {
  const styles = useStyles2(getStyles);
  const crumbs: Array<[string, View]> = [
    ...LEVELS.filter((level) => place[level] && level !== kind).map((level): [string, View] => [
      place[level]!,
      placeView(place, level),
    ]),
    ...(device ? [[device, entityView(device)] as [string, View]] : []),
  ];
  return (
    <div className={styles.heading}>
      {crumbs.length > 0 && (
        <nav aria-label="Place">
          {crumbs.map(([name, to], index) => (
            <span key={index}>
              {index > 0 && ' › '}
              <ViewLink to={to}>{name}</ViewLink>
            </span>
          ))}
        </nav>
      )}
      <Stack alignItems="center" wrap="wrap" gap={1.5}>
        <h1>{title}</h1>
        {kind && <Badge color="blue" text={inWords(kind)} />}
        {children}
      </Stack>
    </div>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  heading: css({
    display: 'grid',
    gap: theme.spacing(0.5),
    marginBottom: theme.spacing(1),
    nav: { color: theme.colors.text.secondary },
    h1: { ...theme.typography.h3, margin: 0, overflowWrap: 'anywhere' },
  }),
});
