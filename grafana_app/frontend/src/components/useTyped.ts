import { useEffect, useState } from 'react';

import { useView } from '../host/host';

const TYPING_MS = 200;

/** Text that is typed freely, and goes into the URL under `name` once the typing pauses. */
export function useTyped(name: string): [typed: string, type: (text: string) => void, settled: string] {
  const [view, change] = useView();
  const settled = view[name] ?? '';
  const [draft, setDraft] = useState<string>();
  useEffect(() => {
    if (draft !== undefined) {
      const timer = setTimeout(() => {
        change({ [name]: draft });
        setDraft(undefined);
      }, TYPING_MS);
      return () => clearTimeout(timer);
    }
  }, [draft, name, change]);
  return [draft ?? settled, setDraft, settled.trim()];
}
