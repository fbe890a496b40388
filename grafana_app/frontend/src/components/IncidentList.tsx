import type { Incident } from '../api/types';
import { IncidentSummary, worstFirst } from './IncidentSummary';
import { NoneFound } from './NoneFound';
import { Paged } from './Paged';

export function IncidentList({
  incidents,
  otherwise,
  size = 4,
}: {
  incidents: Incident[];
  otherwise: string;
  size?: number;
}) {
  return incidents.length ? (
    <Paged name="incidents" rows={worstFirst(incidents)} size={size}>
      {(rows) => rows.map((incident) => <IncidentSummary key={incident.id} incident={incident} />)}
    </Paged>
  ) : (
    <NoneFound>{otherwise}</NoneFound>
  );
}
