// A node, GPU, CDU, PDU, switch or any other device or part. A cable's page is that of either of its ends.
import type { Allocation, Cable, Entity, Floor, Incidents } from '../api/types';
import { named, useApi } from '../api/useApi';
import { Chips } from '../components/Chips';
import { Connections } from '../components/Connections';
import { GpuCards } from '../components/Elevation';
import { ColourControl, FloorPanel } from '../components/FloorPanel';
import { inWords, natural, partName, useClock } from '../components/format';
import { Heading } from '../components/Heading';
import { IncidentList } from '../components/IncidentList';
import { Loaded } from '../components/Loaded';
import { Paged } from '../components/Paged';
import { Columns, Facts, Panel } from '../components/Panel';
import { asColourBy } from '../components/shading';
import { type Column, Table } from '../components/Table';
import { ViewLink } from '../components/ViewLink';
import { useView } from '../host/host';
import { entityView, jobView } from '../host/views';
import { Readings, Signals } from './Signals';

const link = (name: string) => <ViewLink to={entityView(name)}>{name}</ViewLink>;

const CABLE_COLUMNS: Array<Column<Cable>> = [
  { title: 'This end', cell: (cable) => link(cable.near) },
  { title: 'Far end', cell: (cable) => link(cable.far) },
  { title: 'Used by', cell: (cable) => cable.gpus.map((position) => `gpu${position}`).join(', ') },
];

const FACT_NAMES = new Map([
  ['hw_id', 'Id'],
  ['hw_name', ''],
  ['hw_type', ''],
]);

export function EntityPage({ id }: { id: string }) {
  const answer = useApi<Entity>(named('entities', id));
  return <Loaded answer={answer}>{(entity) => <Found entity={entity} />}</Loaded>;
}

function Found({ entity }: { entity: Entity }) {
  const cable = entity.kind === 'port' ? entity.cables.find((each) => each.near === entity.entity) : undefined;
  const far = useApi<Entity>(cable && named('entities', cable.far));
  const open = useApi<Incidents>('incidents', { state: 'open' }).data?.incidents ?? [];
  const reliedOn = new Set([
    ...entity.depends_on.map((each) => each.entity),
    ...entity.cables.flatMap((each) => [each.near, each.far]),
  ]);
  const upstream = open.filter(({ causes }) => reliedOn.has(causes[0].entity));
  const all = [...entity.incidents, ...(far.data?.incidents ?? []), ...upstream];
  const incidents = [...new Map(all.map((each) => [each.id, each])).values()];
  const parts = entity.parts.filter((part) => part.kind !== 'gpu').sort((a, b) => natural(a.entity, b.entity));
  const facts = Object.entries(entity.facts).flatMap(([name, value]): Array<[string, string]> => {
    const shown = FACT_NAMES.get(name) ?? inWords(name.replace(/^(hw|dc)_/, ''));
    return shown ? [[shown, value]] : [];
  });
  return (
    <>
      <Heading
        title={cable ? `${cable.near} to ${cable.far}` : entity.entity}
        kind={cable ? 'cable' : entity.kind}
        place={entity.place}
        device={entity.device === entity.entity ? undefined : entity.device}
      />
      <Columns shares={[3, 2]}>
        <Panel title="Incidents">
          <IncidentList
            incidents={incidents}
            size={2}
            otherwise="None names it, and none is open on what it depends on."
          />
        </Panel>
        <Connections above={entity.depends_on} below={entity.dependants} jobs={entity.jobs} />
      </Columns>
      {entity.parts.some((part) => part.kind === 'gpu') && <Gpus device={entity.device} />}
      <Signals entity={{ ...entity, incidents }} title={cable ? `Signals at ${cable.near}` : 'Signals'} />
      {cable && (
        <Loaded answer={far}>
          {(end) => <Signals entity={{ ...end, incidents }} title={`Signals at ${cable.far}`} />}
        </Loaded>
      )}
      {entity.dependants.length > 0 && <Served supplier={entity.entity} />}
      <Columns shares={[3, 2]}>
        <>
          <Readings entity={entity} />
          {entity.kind !== 'port' && entity.allocations.length > 0 && <Allocations allocations={entity.allocations} />}
        </>
        <>
          <Panel title="Details">
            <Facts
              facts={[
                ['Name', entity.entity],
                ['Cluster', entity.place.cluster],
                ['Rack unit', entity.place.rack_unit],
                ...facts,
                [
                  'Parts',
                  parts.length > 0 && (
                    <Chips
                      name="parts"
                      links={parts.map((part) => [
                        partName(part.entity.slice(entity.device.length + 1)),
                        entityView(part.entity),
                      ])}
                    />
                  ),
                ],
              ]}
            />
          </Panel>
          {entity.cables.length > 0 && (
            <Panel title="Cables">
              <Paged name="cables" rows={entity.cables} size={10}>
                {(rows) => <Table label="Cables" columns={CABLE_COLUMNS} rows={rows} />}
              </Paged>
            </Panel>
          )}
        </>
      </Columns>
    </>
  );
}

function Gpus({ device }: { device: string }) {
  const [{ colour }] = useView();
  const answer = useApi<Floor>('floor', { device, gpus: true });
  return (
    <Panel title="GPUs" controls={<ColourControl />}>
      <Loaded answer={answer}>
        {({ racks }) => <GpuCards gpus={racks[0]?.devices[0]?.parts ?? []} colourBy={asColourBy(colour)} />}
      </Loaded>
    </Panel>
  );
}

function Served({ supplier }: { supplier: string }) {
  const answer = useApi<Floor>('floor', { supplier });
  return <Loaded answer={answer}>{(floor) => <FloorPanel title="Racks that depend on it" floor={floor} />}</Loaded>;
}

function Allocations({ allocations }: { allocations: Allocation[] }) {
  const clock = useClock();
  const columns: Array<Column<Allocation>> = [
    { title: 'Job', cell: (each) => <ViewLink to={jobView(each.job)}>{each.job}</ViewLink> },
    { title: 'GPU', cell: (each) => link(each.entity) },
    { title: 'From', cell: (each) => clock(each.start), numeric: true },
    { title: 'Last seen', cell: (each) => clock(each.end), numeric: true },
  ];
  return (
    <Panel title="Jobs it has run">
      <Paged name="held" rows={allocations} size={8}>
        {(rows) => <Table label="Jobs it has run" columns={columns} rows={rows} />}
      </Paged>
    </Panel>
  );
}
