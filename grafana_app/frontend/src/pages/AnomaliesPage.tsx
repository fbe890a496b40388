import { RadioButtonGroup } from '@grafana/ui';

import type { Anomalies } from '../api/types';
import { useApi } from '../api/useApi';
import { AnomalyList } from '../components/AnomalyList';
import { Loaded } from '../components/Loaded';
import { NoneFound } from '../components/NoneFound';
import { Paged } from '../components/Paged';
import { Note, Panel } from '../components/Panel';
import { ViewLink } from '../components/ViewLink';
import { useView } from '../host/host';

const SHOWN = [
  { value: '', label: 'All' },
  { value: 'outside', label: 'Outside the band' },
];

/** With an `id`, those of one device or part. */
export function AnomaliesPage({ id }: { id?: string }) {
  const [{ show = '' }, change] = useView();
  const answer = useApi<Anomalies>('anomalies', { entity: id, min_score: show ? 1 : 0, history: true });
  const controls = (
    <>
      {id && <ViewLink to={{ page: 'anomalies' }}>Of the whole hall</ViewLink>}
      <RadioButtonGroup aria-label="Show" options={SHOWN} value={show} onChange={(to) => change({ show: to })} />
    </>
  );
  return (
    <Panel title={id ? `Anomalies of ${id}` : 'Anomalies'} controls={controls}>
      <Note>
        Each signal’s last hour, against the band that is expected of it now. A score of 1 is the band’s edge. An
        anomaly alone opens no incident.
      </Note>
      <Loaded answer={answer}>
        {({ anomalies }) =>
          anomalies.length ? (
            <Paged name="rank" rows={anomalies} size={20}>
              {(rows) => <AnomalyList anomalies={rows} />}
            </Paged>
          ) : (
            <NoneFound>
              {show ? 'No signal is outside its band.' : 'No signal has a band yet.'} A band takes an hour to learn.
            </NoneFound>
          )
        }
      </Loaded>
    </Panel>
  );
}
