import type { Coverage, Floor, Incident, Incidents, Jobs, Targets } from '../api/types';
import { useApi } from '../api/useApi';
import { FloorPanel, loadStats } from '../components/FloorPanel';
import { count, number, UNKNOWN } from '../components/format';
import { IncidentList } from '../components/IncidentList';
import { lostGpuHours, worstFirst } from '../components/IncidentSummary';
import { Loaded } from '../components/Loaded';
import { Columns, Panel, type Stat, Stats } from '../components/Panel';
import { SeverityIcon } from '../components/SeverityBadge';
import { ViewLink } from '../components/ViewLink';
import { JobTable } from './JobPage';

export function HallPage() {
  const open = useApi<Incidents>('incidents', { state: 'open' });
  const floor = useApi<Floor>('floor');
  const jobs = useApi<Jobs>('jobs', { state: 'running', limit: 8 });
  const targets = useApi<Targets>('targets').data?.targets;
  // An engine that has met a GPU diagnoses. Of another, a count of 0 means nothing until it says that it does.
  const noGpus = floor.data?.gpus === 0;
  const coverage = useApi<Coverage>(noGpus ? 'coverage' : undefined);
  const diagnosing = !noGpus || Boolean(coverage.data?.diagnosing);
  const down = targets?.filter((target) => target.state === 'down').length;
  const sources: Stat = {
    label: 'Sources down',
    value: targets?.length ? String(down) : UNKNOWN,
    note: targets && `of ${targets.length.toLocaleString('en-US')} polled`,
    icon: <SeverityIcon severity={down ? 'warning' : null} />,
  };
  // When the engine is away one warning says so, and not one for each panel.
  const quiet = open.error && { error: undefined };
  return (
    <Loaded answer={open}>
      {({ incidents, more }) => (
        <>
          <Stats
            stats={[...lossStats(incidents, more, diagnosing), ...(floor.data ? loadStats(floor.data) : []), sources]}
          />
          <Columns shares={[2, 3]}>
            <Panel title="Open incidents" controls={<ViewLink to={{ page: 'incident' }}>All incidents</ViewLink>}>
              <IncidentList
                incidents={incidents}
                size={6}
                otherwise={noGpus ? 'None, but no GPU has been diagnosed yet. Sources says why.' : 'None is open.'}
              />
            </Panel>
            <>
              <Loaded answer={{ ...floor, ...quiet }}>{(data) => <FloorPanel floor={data} />}</Loaded>
              <Panel title="Running jobs" controls={<ViewLink to={{ page: 'job' }}>All jobs</ViewLink>}>
                <Loaded answer={{ ...jobs, ...quiet }}>{(data) => <JobTable jobs={data.jobs} />}</Loaded>
              </Panel>
            </>
          </Columns>
        </>
      )}
    </Loaded>
  );
}

function lossStats(incidents: Incident[], more: boolean, diagnosing: boolean): Stat[] {
  if (!diagnosing && !incidents.length) {
    return ['Open incidents', 'GPU-hours being lost'].map((label) => ({ label, value: UNKNOWN }));
  }
  // A job that two incidents slow is counted once.
  const idled = new Map<string, number>();
  for (const job of incidents.flatMap((incident) => incident.jobs)) {
    idled.set(job.id, Math.max(idled.get(job.id) ?? 0, (job.gpus ?? 0) * job.slowdown));
  }
  const hourly = [...idled.values()].reduce((a, b) => a + b, 0);
  return [
    {
      label: 'Open incidents',
      value: `${incidents.length}${more ? '+' : ''}`,
      icon: <SeverityIcon severity={worstFirst(incidents)[0]?.severity} />,
      note: idled.size ? `${count(idled.size, 'job')} slowed` : '',
    },
    {
      label: 'GPU-hours being lost',
      value: lostGpuHours(incidents),
      note: hourly ? `so far; up to ${number(hourly, 2)} an hour` : '',
    },
  ];
}
