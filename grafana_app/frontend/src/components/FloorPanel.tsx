// The floor plan as pages show it: with its controls, its figures and the plant that is in trouble.
import { RadioButtonGroup, Stack } from '@grafana/ui';
import { useState } from 'react';

import type { Floor, Load, Relation } from '../api/types';
import { useView } from '../host/host';
import { entityView } from '../host/views';
import { Choice } from './Choice';
import { FloorPlan } from './FloorPlan';
import { Note, Panel, type Stat } from './Panel';
import { SeverityIcon } from './SeverityBadge';
import { asColourBy, COLOUR_OPTIONS, measured } from './shading';
import { ViewLink } from './ViewLink';

export const loadStats = (load: Load): Stat[] => [
  {
    label: 'GPUs',
    value: load.gpus.toLocaleString('en-US'),
    note: load.busy === null ? '' : `${measured(load, 'use')} in use`,
  },
  { label: 'GPU power', value: measured(load, 'power') },
  { label: 'Hottest GPU', value: measured(load, 'temperature') },
];

export function ColourControl() {
  const [{ colour }, change] = useView();
  return (
    <RadioButtonGroup
      aria-label="Colour by"
      options={COLOUR_OPTIONS}
      value={asColourBy(colour)}
      onChange={(to) => change({ colour: to })}
    />
  );
}

const MOST_PLANT = 12;
const OUTLINES: Array<[Relation, string]> = [
  ['cooled_by', 'Cooling'],
  ['powered_by', 'Power'],
];

export function FloorPanel({ floor, title = 'Floor plan' }: { floor: Floor; title?: string }) {
  const [{ colour, outline }, change] = useView();
  // A large hall has thousands of suppliers, which are listed only once the list is reached for.
  const [reached, setReached] = useState(false);
  const listed = floor.suppliers.filter((each) => reached || floor.suppliers.length < 200 || each.entity === outline);
  const controls = (
    <>
      {floor.suppliers.length > 0 && (
        <Choice
          aria-label="Outline the racks of"
          onFocus={() => setReached(true)}
          onPointerEnter={() => setReached(true)}
          value={outline ?? ''}
          onChange={(event) => change({ outline: event.currentTarget.value })}
        >
          <option value="">Outline a loop or feed</option>
          {OUTLINES.map(([relation, label]) => (
            <optgroup key={relation} label={label}>
              {listed
                .filter((each) => each.relation === relation)
                .map(({ entity, severity }) => (
                  <option key={entity} value={entity}>
                    {entity + (severity ? ` (${severity})` : '')}
                  </option>
                ))}
            </optgroup>
          ))}
        </Choice>
      )}
      <ColourControl />
    </>
  );
  return (
    <Panel title={title} controls={controls}>
      <FloorPlan floor={floor} colourBy={asColourBy(colour)} outline={outline} />
      <Plant floor={floor} />
      {outline && (
        <Note>
          Outlined: the racks that depend on <ViewLink to={entityView(outline)}>{outline}</ViewLink>.
        </Note>
      )}
    </Panel>
  );
}

/** What stands outside the racks, such as CDUs and switches, and is the cause of an open incident. */
function Plant({ floor }: { floor: Floor }) {
  const loose = floor.racks
    .filter((rack) => !rack.name)
    .flatMap((rack) => rack.devices.filter((device) => !device.gpus));
  const troubled = new Map(
    [...floor.suppliers, ...loose].filter((each) => each.severity).map((each) => [each.entity, each.severity]),
  );
  return troubled.size ? (
    <Stack alignItems="center" wrap="wrap" gap={2}>
      <Note>Plant and fabric in trouble</Note>
      {[...troubled].slice(0, MOST_PLANT).map(([entity, severity]) => (
        <Stack key={entity} alignItems="center" gap={0.5}>
          <SeverityIcon severity={severity} /> <ViewLink to={entityView(entity)}>{entity}</ViewLink>
        </Stack>
      ))}
      {troubled.size > MOST_PLANT && <Note>and {troubled.size - MOST_PLANT} more</Note>}
    </Stack>
  ) : null;
}
