import { css, cx } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { useStyles2 } from '@grafana/ui';
import type { ReactNode } from 'react';

import type { Cause, JobLoss } from '../api/types';
import type { View } from '../host/host';
import { culpritView, entityView, jobView, placeView } from '../host/views';
import { severityColour } from './colours';
import { count, percent } from './format';
import { ViewLink } from './ViewLink';

/** The cause, what carries its effect, and the jobs that feel it, joined by arrows. Each is a link. */
export function CausePath({ cause, jobs }: { cause: Cause; jobs: JobLoss[] }) {
  const styles = useStyles2(getStyles);
  const between = cause.path.filter((step) => step !== cause.entity);
  const box = (caption: string, name: ReactNode, to: View | undefined, className?: string) => {
    const inside = (
      <>
        <small>{caption}</small>
        {name}
      </>
    );
    return to ? (
      <ViewLink key={to.id} plain to={to} className={cx(styles.box, className)}>
        {inside}
      </ViewLink>
    ) : (
      <span className={cx(styles.box, className)}>{inside}</span>
    );
  };
  return (
    <ol className={styles.path}>
      <li>
        {box(
          cause.cause,
          cause.entity,
          culpritView(
            cause,
            jobs.map((job) => job.id),
          ),
          styles.cause,
        )}
      </li>
      {between.map((step, index) => (
        <li key={step}>
          {box(
            index === between.length - 1 ? 'reaches' : 'through',
            step,
            step === cause.location.rack ? placeView(cause.location, 'rack') : entityView(step),
          )}
        </li>
      ))}
      {jobs.length > 0 && (
        <li>
          <div className={cx(styles.jobs, jobs.length > 1 && styles.fork)}>
            {jobs.map((job) =>
              box(
                `${job.gpus ? `${count(job.gpus, 'GPU')}, ` : ''}${percent(job.slowdown)} slower`,
                `Job ${job.id}`,
                jobView(job.id),
              ),
            )}
          </div>
        </li>
      )}
    </ol>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  path: css({
    display: 'flex',
    flexWrap: 'wrap',
    alignItems: 'center',
    rowGap: theme.spacing(1),
    margin: 'auto 0',
    listStyle: 'none',
    li: { display: 'flex', alignItems: 'center', minWidth: 0 },
    'li + li::before': {
      content: '""',
      flex: 'none',
      width: 32,
      height: 10,
      margin: '0 3px',
      background: theme.colors.text.secondary,
      clipPath: 'polygon(0 42%, 75% 42%, 75% 0, 100% 50%, 75% 100%, 75% 58%, 0 58%)',
    },
  }),
  box: css({
    display: 'grid',
    padding: theme.spacing(0.75, 1.5),
    color: theme.colors.text.primary,
    fontWeight: theme.typography.fontWeightMedium,
    background: theme.colors.background.secondary,
    border: `1px solid ${theme.colors.border.medium}`,
    borderRadius: theme.shape.radius.default,
    overflowWrap: 'anywhere',
    small: { ...theme.typography.bodySmall, color: theme.colors.text.secondary },
    '&:hover': { borderColor: theme.colors.text.primary },
  }),
  cause: css({ border: `2px solid ${severityColour(theme, 'critical')}`, background: theme.colors.error.transparent }),
  jobs: css({ display: 'grid', gap: theme.spacing(0.75), maxHeight: 240, overflowY: 'auto', padding: 3 }),
  fork: css({ paddingLeft: theme.spacing(1), borderLeft: `2px solid ${theme.colors.text.secondary}`, borderRadius: 6 }),
});
