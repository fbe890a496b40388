import type { Incident } from '../api/types';
import { IncidentSummary, worstFirst } from './IncidentSummary';
import { Paged } from './Paged';
import { Note } from './Panel';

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
    <Note>{otherwise}</Note>
  );
}
