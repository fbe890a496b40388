import { PanelPlugin, type PanelProps } from '@grafana/data';

import type { Incidents } from '../../../api/types';
import { useApi } from '../../../api/useApi';
import { IncidentSummary, worstFirst } from '../../../components/IncidentSummary';
import { Loaded } from '../../../components/Loaded';
import { NoneFound } from '../../../components/NoneFound';
import { Note } from '../../../components/Panel';
import { hosted } from '../frame';

interface Options {
  which: 'open' | 'range';
  entity: string;
  job: string;
  limit: number;
  action: boolean;
}

function RootCause({ options, timeRange, replaceVariables }: PanelProps<Options>) {
  const open = options.which === 'open';
  const when = open ? { state: 'open' } : { from: timeRange.from.unix(), to: timeRange.to.unix() };
  const about = { entity: replaceVariables(options.entity), job: replaceVariables(options.job) };
  // Another subject starts afresh; a time range that only moves on does not blink.
  return <Listed key={JSON.stringify([open, about])} asked={{ ...when, ...about }} options={options} />;
}

function Listed({ asked, options }: { asked: Record<string, string | number | undefined>; options: Options }) {
  return (
    <Loaded answer={useApi<Incidents>('incidents', asked, { keep: true })}>
      {({ incidents, more }) => (
        <>
          {worstFirst(incidents)
            .slice(0, options.limit)
            .map((incident) => (
              <IncidentSummary key={incident.id} incident={incident} action={options.action} />
            ))}
          {incidents.length > options.limit && (
            <Note>{`And ${more ? 'over ' : ''}${incidents.length - options.limit} more.`}</Note>
          )}
          {!incidents.length && (
            <NoneFound>{asked.state ? 'No incident is open.' : 'No incident in this time range.'}</NoneFound>
          )}
        </>
      )}
    </Loaded>
  );
}

const WHICH = [
  { value: 'open', label: 'Open now' },
  { value: 'range', label: 'In the time range' },
];

export const plugin = new PanelPlugin<Options>(hosted(RootCause)).setPanelOptions((builder) =>
  builder
    .addRadio({ path: 'which', name: 'Incidents', defaultValue: 'open', settings: { options: WHICH } })
    .addTextInput({ path: 'entity', name: 'Device or part', description: 'Such as $node', defaultValue: '' })
    .addTextInput({ path: 'job', name: 'Job', description: 'Its id, or a variable', defaultValue: '' })
    .addSliderInput({ path: 'limit', name: 'At most', defaultValue: 5, settings: { min: 1, max: 50 } })
    .addBooleanSwitch({ path: 'action', name: 'Show what to do', defaultValue: true }),
);
