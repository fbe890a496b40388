import type { ReactNode } from 'react';

import type { Coverage } from '../api/types';
import { useApi } from '../api/useApi';
import { Loaded } from './Loaded';
import { Note } from './Panel';

/** Says that diagnosis has found nothing, which is good news only if there is any diagnosis. */
export function NoneFound({ children }: { children: ReactNode }) {
  const answer = useApi<Coverage>('coverage');
  // When the engine goes away, the list that this stands in says so.
  return (
    <Loaded answer={answer.data ? { ...answer, error: undefined } : answer}>
      {({ diagnosing }) => (
        <Note>{diagnosing ? children : 'Nothing is being diagnosed. Add the correlation processor to a pipeline.'}</Note>
      )}
    </Loaded>
  );
}
