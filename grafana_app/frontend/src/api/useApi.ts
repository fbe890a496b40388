import { useCallback, useEffect, useState } from 'react';

import { ApiError, type Parameters, useHost } from '../host/host';

const REFRESH_MS = 10_000;
const OVERDUE_MS = 30_000;

/** After a failed refresh there is both: the last good reply, and why there is no newer one. */
export interface Answer<T> {
  data?: T;
  error?: ApiError;
  /** When `data` came, in epoch milliseconds. */
  at?: number;
  reload: () => void;
}

/** A path's last part. A name's own slashes stay, as in `gpu-003/gpu5`. */
export function named(collection: string, name: string): string {
  return `${collection}/${name.split('/').map(encodeURIComponent).join('/')}`;
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(0, error instanceof Error ? error.message : String(error));
}

/**
 * Reads `path`, and again every ten seconds while the tab is shown. With no path it reads nothing.
 * With `keep`, the last reply stays while other parameters load, so that a list does not blink as it is filtered.
 * So does the last failure, and a long wait counts as one.
 * With `once`, it is read again only by `reload`, or after it found the engine down.
 */
export function useApi<T>(
  path: string | undefined,
  parameters: Parameters = {},
  { keep = false, once = false } = {},
): Answer<T> {
  const host = useHost();
  const asked = JSON.stringify(parameters);
  const key = `${path} ${asked}`;
  const [state, setState] = useState<Omit<Answer<T>, 'reload'> & { key?: string }>({});
  const [attempt, setAttempt] = useState(0);
  const reload = useCallback(() => setAttempt((count) => count + 1), []);

  useEffect(() => {
    if (path === undefined) {
      return;
    }
    const ended = new AbortController();
    let timer: ReturnType<typeof setTimeout>;
    const read = async () => {
      try {
        const data = await host.get<T>(path, JSON.parse(asked), ended.signal);
        if (!ended.signal.aborted) {
          setState({ key, data, at: Date.now() });
        }
        if (once) {
          return;
        }
      } catch (error) {
        if (!ended.signal.aborted) {
          setState((last) => ({ ...(last.key === key && last), key, error: asApiError(error) }));
        }
        if (once && ![0, 502].includes(asApiError(error).status)) {
          return;
        }
      }
      wait();
    };
    const wait = () => {
      if (!ended.signal.aborted) {
        timer = setTimeout(() => (document.hidden ? wait() : read()), document.hidden ? 500 : REFRESH_MS);
      }
    };
    read();
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [host, path, asked, key, attempt, once]);

  // Parameters that change often, as a dashboard's time range does, end each request before it can time out.
  const kept = keep && path !== undefined && state.key !== key;
  useEffect(() => {
    if (!kept) {
      return;
    }
    const error = new ApiError(0, `no reply has come for ${OVERDUE_MS / 1000} s`);
    const timer = setTimeout(() => setState((last) => ({ ...last, error })), OVERDUE_MS);
    return () => clearTimeout(timer);
  }, [kept, state.key]);

  return state.key === key || kept ? { ...state, reload } : { reload };
}
