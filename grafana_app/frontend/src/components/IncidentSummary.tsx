import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { useStyles2, useTheme2 } from '@grafana/ui';

import type { Incident } from '../api/types';
import { culpritView, incidentView, jobView } from '../host/views';
import { SEVERITIES, severityColour } from './colours';
import { count, number, percent, UNKNOWN, useClock } from './format';
import { SeverityBadge } from './SeverityBadge';
import { ViewLink } from './ViewLink';

const MOST_JOBS = 3;

/** The open ones, then by severity, then by what they have cost. */
export function worstFirst(incidents: Incident[]): Incident[] {
  return [...incidents].sort(
    (a, b) =>
      Number(a.end !== null) - Number(b.end !== null) ||
      (b.end ?? '').localeCompare(a.end ?? '') ||
      SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) ||
      (b.lost_gpu_hours ?? 0) - (a.lost_gpu_hours ?? 0),
  );
}

/** What these have cost. That of a job whose GPUs are not known cannot be told. */
export function lostGpuHours(incidents: Incident[]): string {
  const lost = incidents.reduce((sum, each) => sum + (each.lost_gpu_hours ?? 0), 0);
  return !lost && incidents.some((each) => each.lost_gpu_hours === null) ? UNKNOWN : number(lost);
}

/** One incident as a card: its sentence, its cause and its jobs, each a link. `action` adds what to do. */
export function IncidentSummary({ incident, action = false }: { incident: Incident; action?: boolean }) {
  const styles = useStyles2(getStyles);
  const theme = useTheme2();
  const clock = useClock();
  const [cause] = incident.causes;
  const culprit = culpritView(
    cause,
    incident.jobs.map((job) => job.id),
  );
  const edge = incident.end ? theme.colors.border.strong : severityColour(theme, incident.severity);
  return (
    <article className={styles.card} style={{ borderLeftColor: edge }}>
      <div className={styles.line}>
        <SeverityBadge incident={incident} />
        <span>
          {cause.cause} at {culprit ? <ViewLink to={culprit}>{cause.entity}</ViewLink> : cause.entity}
        </span>
        <span className={styles.when}>
          {incident.end ? `${clock(incident.start)} to ${clock(incident.end)}` : `since ${clock(incident.start)}`}
        </span>
      </div>
      <ViewLink plain to={incidentView(incident.id)} className={styles.summary}>
        {incident.summary}
      </ViewLink>
      {action && <div>{cause.action}</div>}
      <div className={styles.line}>
        {incident.jobs.slice(0, MOST_JOBS).map((job) => (
          <span key={job.id}>
            <ViewLink to={jobView(job.id)}>Job {job.id}</ViewLink> −{percent(job.slowdown)}
          </span>
        ))}
        {incident.jobs.length > MOST_JOBS && <span>and {count(incident.jobs.length - MOST_JOBS, 'more job')}</span>}
        {!!incident.lost_gpu_hours && <span>{incident.lost_gpu_hours.toFixed(1)} GPU-hours lost</span>}
        <span>For {cause.owner}</span>
      </div>
    </article>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  card: css({
    display: 'grid',
    gap: theme.spacing(0.75),
    padding: theme.spacing(1.25, 1.5),
    background: theme.colors.background.secondary,
    borderLeft: '3px solid',
    borderRadius: theme.shape.radius.default,
    overflowWrap: 'anywhere',
  }),
  line: css({
    display: 'flex',
    flexWrap: 'wrap',
    alignItems: 'center',
    gap: theme.spacing(0.5, 1.5),
    color: theme.colors.text.secondary,
    fontSize: theme.typography.bodySmall.fontSize,
  }),
  when: css({ marginLeft: 'auto' }),
  summary: css({
    color: theme.colors.text.primary,
    fontWeight: theme.typography.fontWeightMedium,
    '&:hover': { textDecoration: 'underline' },
  }),
});
