import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { RadioButtonGroup, Text, useStyles2 } from '@grafana/ui';

import type { Cause, Incident, Incidents } from '../api/types';
import { named, useApi } from '../api/useApi';
import { CausePath } from '../components/CausePath';
import { Chart, GUTTER } from '../components/Chart';
import { capital, count, duration, percent, seconds, UNKNOWN, useClock } from '../components/format';
import { Heading } from '../components/Heading';
import { IncidentList } from '../components/IncidentList';
import { lostGpuHours } from '../components/IncidentSummary';
import { Loaded } from '../components/Loaded';
import { Columns, Note, Panel, Sentences, Stats } from '../components/Panel';
import { ResetZoom, troubleOf, usePeriod } from '../components/period';
import { SeverityBadge } from '../components/SeverityBadge';
import { useView } from '../host/host';
import { Corrections } from './Corrections';

const STATES = [
  { value: '', label: 'All' },
  { value: 'open', label: 'Open' },
  { value: 'closed', label: 'Ended' },
];

export function IncidentsPage() {
  const [{ state = '' }, change] = useView();
  const answer = useApi<Incidents>('incidents', { state });
  const controls = (
    <RadioButtonGroup aria-label="State" options={STATES} value={state} onChange={(to) => change({ state: to })} />
  );
  return (
    <Panel title="Incidents" controls={controls}>
      <Loaded answer={answer}>
        {({ incidents, more }) => (
          <>
            <IncidentList incidents={incidents} size={15} otherwise="There are none." />
            {more && <Note>Only the newest {incidents.length} are listed.</Note>}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

export function IncidentPage({ id }: { id: string }) {
  const answer = useApi<Incident>(named('incidents', id));
  return <Loaded answer={answer}>{(incident) => <Found incident={incident} reload={answer.reload} />}</Loaded>;
}

function Found({ incident, reload }: { incident: Incident; reload: () => void }) {
  const clock = useClock();
  const [view, change] = useView();
  const { causes, jobs, start, end, detected } = incident;
  const cause = causes[Number(view.cause ?? 0)] ?? causes[0];
  const worst = Math.max(...jobs.map((job) => job.slowdown));
  const candidates = causes.map((each, value) => ({ value, label: `${value + 1}. ${each.cause} at ${each.entity}` }));
  return (
    <>
      <Heading title={incident.summary} place={cause.location} />
      <Stats
        stats={[
          {
            label: 'State',
            value: end ? 'Over' : 'Open',
            icon: <SeverityBadge incident={incident} />,
            note: end ? `at ${clock(end)}` : '',
          },
          { label: 'Began', value: clock(start), note: `named ${duration(seconds(detected) - seconds(start))} later` },
          {
            label: 'Worst slowdown',
            value: jobs.length ? percent(worst) : UNKNOWN,
            note: jobs.length ? `${count(jobs.length, 'job')} slowed` : 'no job is named',
          },
          { label: 'GPU-hours lost', value: lostGpuHours([incident]) },
          { label: 'Confidence', value: capital(cause.confidence) },
        ]}
      />
      {causes.length > 1 && (
        <div style={{ overflowX: 'auto' }}>
          <RadioButtonGroup
            aria-label="Possible causes"
            options={candidates}
            value={causes.indexOf(cause)}
            onChange={(to) => change({ cause: String(to) })}
          />
        </div>
      )}
      <Columns shares={[5, 2]}>
        <>
          <Panel title="From the cause to the jobs">
            <CausePath cause={cause} jobs={jobs} />
          </Panel>
          <EvidencePanel incident={incident} cause={cause} />
        </>
        <>
          <Panel title="What to do" controls={<Text color="secondary">For {cause.owner}</Text>}>
            <Text weight="medium">{cause.action}</Text>
          </Panel>
          <Corrections incident={incident} onChange={reload} />
          <Panel title="Ruled out">
            <Sentences lines={incident.ruled_out} otherwise="Nothing else was ruled out." />
          </Panel>
          <Panel title="Not seen">
            <Sentences lines={incident.not_seen} otherwise="No signal that bears on this is known to be missing." />
          </Panel>
        </>
      </Columns>
    </>
  );
}

function EvidencePanel({ incident, cause }: { incident: Incident; cause: Cause }) {
  const styles = useStyles2(getStyles);
  const times = cause.evidence
    .flatMap(({ plot }) => plot?.lines ?? [])
    .flatMap((line) => [...line.times.slice(0, 1), ...line.times.slice(-1)]);
  const span = usePeriod([Math.min(...times), Math.max(...times, Math.min(...times) + 60)]);
  return (
    <Panel title="Evidence" controls={<ResetZoom />}>
      {!cause.evidence.length && (
        <Note>No reading points to a cause. See what was ruled out, and what was not seen.</Note>
      )}
      {cause.evidence.map(({ text, query, plot }, index) => (
        <div key={index} className={styles.item}>
          <div>{text}</div>
          {plot?.lines.some((line) => line.times.length) && (
            <>
              <h3>{plot.title}</h3>
              <Chart {...plot} span={span} height={116} trouble={troubleOf([incident])} />
            </>
          )}
          {query && (
            <details>
              <summary>Query</summary>
              <code>{query}</code>
            </details>
          )}
        </div>
      ))}
    </Panel>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  item: css({
    paddingTop: theme.spacing(1),
    borderTop: `1px solid ${theme.colors.border.weak}`,
    'h3, details': { ...theme.typography.bodySmall, margin: `4px 0 0 ${GUTTER}px`, color: theme.colors.text.secondary },
    summary: { display: 'list-item', width: 'fit-content', cursor: 'pointer' },
    code: { display: 'block', whiteSpace: 'pre-wrap', overflowWrap: 'anywhere', userSelect: 'all' },
  }),
});
