import { PanelPlugin, type PanelProps } from '@grafana/data';

import type { Anomalies } from '../../../api/types';
import { useApi } from '../../../api/useApi';
import { AnomalyList } from '../../../components/AnomalyList';
import { Loaded } from '../../../components/Loaded';
import { NoneFound } from '../../../components/NoneFound';
import { hosted } from '../frame';

interface Options {
  entity: string;
  outside: boolean;
  limit: number;
}

function Ranked({ options: { entity, outside, limit }, replaceVariables }: PanelProps<Options>) {
  const asked = { entity: replaceVariables(entity), min_score: outside ? 1 : 0, limit, history: true };
  return (
    <Loaded answer={useApi<Anomalies>('anomalies', asked)}>
      {({ anomalies }) =>
        anomalies.length ? (
          <AnomalyList anomalies={anomalies} />
        ) : (
          <NoneFound>{`No signal ${outside ? 'is outside its' : 'has a'} band. A band takes an hour to learn.`}</NoneFound>
        )
      }
    </Loaded>
  );
}

export const plugin = new PanelPlugin<Options>(hosted(Ranked)).setPanelOptions((builder) =>
  builder
    .addTextInput({ path: 'entity', name: 'Device or part', description: 'Such as $node', defaultValue: '' })
    .addBooleanSwitch({ path: 'outside', name: 'Only those outside their band', defaultValue: false })
    .addSliderInput({ path: 'limit', name: 'At most', defaultValue: 10, settings: { min: 1, max: 100 } }),
);
