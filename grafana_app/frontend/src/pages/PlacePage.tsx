// A site, building, room, row or rack.
import { Alert } from '@grafana/ui';

import type { Floor, Place, Rack } from '../api/types';
import { named, useApi } from '../api/useApi';
import { Chips } from '../components/Chips';
import { Connections } from '../components/Connections';
import { Elevation } from '../components/Elevation';
import { ColourControl, FloorPanel, loadStats } from '../components/FloorPanel';
import { Heading } from '../components/Heading';
import { IncidentList } from '../components/IncidentList';
import { Loaded } from '../components/Loaded';
import { Paged } from '../components/Paged';
import { Columns, Note, Panel, Stats } from '../components/Panel';
import { SeverityIcon } from '../components/SeverityBadge';
import { asColourBy, measured } from '../components/shading';
import { type Column, Table } from '../components/Table';
import { ViewLink } from '../components/ViewLink';
import { useView } from '../host/host';
import { entityView, LEVELS, placeView } from '../host/views';

const RACK_COLUMNS: Array<Column<Rack>> = [
  { title: 'Rack', cell: (rack) => <ViewLink to={placeView(rack.place, 'rack')}>{rack.name}</ViewLink> },
  { title: 'Row', cell: (rack) => rack.place.row },
  { title: 'Incident', cell: (rack) => <SeverityIcon severity={rack.severity} /> },
  { title: 'GPUs', cell: (rack) => rack.gpus, numeric: true },
  { title: 'Hottest', cell: (rack) => measured(rack, 'temperature'), numeric: true },
  { title: 'GPU power', cell: (rack) => measured(rack, 'power'), numeric: true },
  { title: 'Use', cell: (rack) => measured(rack, 'use'), numeric: true },
];

export function PlacePage({ id }: { id?: string }) {
  const [view] = useView();
  const within = Object.fromEntries(['level', ...LEVELS.slice(0, -1)].map((key) => [key, view[key]]));
  const answer = useApi<Place>(id && named('places', id), within);
  return id ? <Loaded answer={answer}>{(place) => <Found place={place} />}</Loaded> : <Unracked />;
}

function Found({ place }: { place: Place }) {
  const [{ colour }] = useView();
  const isRack = place.kind === 'rack';
  const answer = useApi<Floor>('floor', { ...place.place, gpus: isRack });
  const open = place.incidents.filter((incident) => !incident.end).length;
  return (
    <>
      <Heading title={place.name} kind={place.kind} place={place.place} />
      {place.namesakes.length > 0 && (
        <Alert severity="info" title="Other places have this name" bottomSpacing={0}>
          <Chips
            name="namesakes"
            links={place.namesakes.map((other) => [
              Object.values(other).join(' › '),
              placeView(other, Object.keys(other).at(-1)!),
            ])}
          />
        </Alert>
      )}
      <Loaded answer={answer}>
        {(floor) => (
          <>
            <Stats
              stats={[
                { label: 'Open incidents', value: String(open), icon: <SeverityIcon severity={floor.severity} /> },
                ...loadStats(floor),
              ]}
            />
            <Columns shares={[3, 2]}>
              {isRack ? (
                <Panel title="Elevation" controls={<ColourControl />}>
                  <Elevation devices={floor.racks.flatMap((rack) => rack.devices)} colourBy={asColourBy(colour)} />
                </Panel>
              ) : (
                <>
                  <FloorPanel floor={floor} />
                  <Panel title="Racks">
                    <Paged name="racks" rows={floor.racks.filter((rack) => rack.name)} size={15}>
                      {(rows) => <Table label="Racks" columns={RACK_COLUMNS} rows={rows} />}
                    </Paged>
                    <Loose floor={floor} />
                  </Panel>
                </>
              )}
              <>
                <Panel title="Open incidents">
                  <IncidentList incidents={place.incidents} otherwise="None is open here." />
                </Panel>
                <Connections above={place.depends_on} jobs={place.jobs} />
              </>
            </Columns>
          </>
        )}
      </Loaded>
    </>
  );
}

function Loose({ floor }: { floor: Floor }) {
  const devices = floor.racks.filter((rack) => !rack.name).flatMap((rack) => rack.devices);
  return devices.length ? (
    <>
      <Note>In no rack:</Note>
      <Chips name="loose" links={devices.map(({ entity }) => [entity, entityView(entity)])} />
    </>
  ) : null;
}

/** With no `id`: whatever the map puts in no rack, which without a map is everything. */
function Unracked() {
  const [{ colour }] = useView();
  const answer = useApi<Floor>('floor', { racked: false, gpus: true });
  return (
    <Panel title="Devices in no rack" controls={<ColourControl />}>
      <Loaded answer={answer}>
        {({ racks }) =>
          racks.length ? (
            <Paged name="loose" rows={racks.flatMap((rack) => rack.devices)} size={40}>
              {(devices) => <Elevation devices={devices} colourBy={asColourBy(colour)} />}
            </Paged>
          ) : (
            <Note>There are none.</Note>
          )
        }
      </Loaded>
    </Panel>
  );
}
