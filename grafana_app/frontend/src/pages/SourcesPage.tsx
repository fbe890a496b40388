import { Alert, Badge, Input } from '@grafana/ui';

import type { Coverage, Target, Targets, Unplaced } from '../api/types';
import { useApi } from '../api/useApi';
import { useClock } from '../components/format';
import { Loaded } from '../components/Loaded';
import { Paged } from '../components/Paged';
import { Columns, Note, Panel, Sentences, Stats } from '../components/Panel';
import { SeverityIcon } from '../components/SeverityBadge';
import { type Column, Table } from '../components/Table';
import { useTyped } from '../components/useTyped';
import { ViewLink } from '../components/ViewLink';
import { entityView } from '../host/views';

const BADGES = {
  up: <Badge color="green" icon="check" text="Up" />,
  down: <Badge color="red" icon="exclamation-circle" text="Down" />,
  pending: <Badge color="darkgrey" icon="hourglass" text="Pending" />,
};

const deviceLink = ({ device }: { device: string }) => device && <ViewLink to={entityView(device)}>{device}</ViewLink>;

const UNPLACED_COLUMNS: Array<Column<Unplaced>> = [
  { title: 'Device', cell: deviceLink },
  { title: 'Why', cell: (each) => each.message },
];

export function SourcesPage() {
  const answer = useApi<Targets>('targets');
  const coverage = useApi<Coverage>('coverage');
  return (
    <Loaded answer={answer}>
      {({ targets, unplaced }) => {
        const counted = (state: Target['state']) => targets.filter((target) => target.state === state).length;
        return (
          <>
            <Stats
              stats={[
                { label: 'Targets up', value: String(counted('up')), note: `of ${targets.length}` },
                {
                  label: 'Down',
                  value: String(counted('down')),
                  icon: <SeverityIcon severity={counted('down') ? 'critical' : null} />,
                },
                { label: 'Not yet polled', value: String(counted('pending')) },
                { label: 'Unplaced devices', value: String(unplaced.length) },
              ]}
            />
            <Columns shares={[5, 2]}>
              <TargetPanel targets={targets} />
              <>
                <Panel title="Missing signals">
                  <Loaded answer={coverage}>{(data) => <Missing coverage={data} />}</Loaded>
                </Panel>
                <Panel title="Unplaced devices">
                  {unplaced.length ? (
                    <Paged name="unplaced" rows={unplaced} size={10}>
                      {(rows) => <Table label="Unplaced devices" columns={UNPLACED_COLUMNS} rows={rows} />}
                    </Paged>
                  ) : (
                    <Note>No device has been found missing from the map.</Note>
                  )}
                </Panel>
              </>
            </Columns>
          </>
        );
      }}
    </Loaded>
  );
}

function TargetPanel({ targets }: { targets: Target[] }) {
  const clock = useClock();
  const [typed, type, filter] = useTyped('filter');
  const columns: Array<Column<Target>> = [
    { title: 'State', cell: (target) => BADGES[target.state] },
    { title: 'Device', cell: deviceLink },
    { title: 'Receiver', cell: (target) => target.receiver },
    { title: 'Endpoint', cell: (target) => <span style={{ overflowWrap: 'anywhere' }}>{target.endpoint}</span> },
    { title: 'Reason', cell: (target) => [target.reason, target.message].filter(Boolean).join(': ') },
    {
      title: 'Last read',
      cell: (target) => (target.last_success ? clock(target.last_success) : 'Never'),
      numeric: true,
    },
  ];
  const shown = targets.filter(({ state, device, receiver, endpoint, reason }) =>
    [state, device, receiver, endpoint, reason].join(' ').toLowerCase().includes(filter.toLowerCase()),
  );
  const controls = (
    <Input
      aria-label="Filter"
      placeholder="Filter"
      width={28}
      value={typed}
      onChange={(event) => type(event.currentTarget.value)}
    />
  );
  return (
    <Panel title="Targets" controls={controls}>
      {shown.length ? (
        <Paged name="targets" rows={shown} size={20}>
          {(rows) => <Table label="Targets" columns={columns} rows={rows} />}
        </Paged>
      ) : (
        <Note>
          {targets.length
            ? 'None matches the filter.'
            : 'No receiver polls a target. Sources that push are not listed.'}
        </Note>
      )}
    </Panel>
  );
}

function Missing({ coverage: { diagnosing, layers, not_seen, notes } }: { coverage: Coverage }) {
  if (!diagnosing) {
    return (
      <Alert severity="warning" title="Nothing is being diagnosed" bottomSpacing={0}>
        Add the correlation processor to a pipeline.
      </Alert>
    );
  }
  return layers.length ? (
    <>
      <Note>Diagnosis sees {layers.join(', ')}.</Note>
      <Sentences lines={[...not_seen, ...notes]} otherwise="No signal that it looks for is missing." />
    </>
  ) : (
    <Note>No reading has been diagnosed yet.</Note>
  );
}
