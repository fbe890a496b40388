import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { Icon, Input, useStyles2 } from '@grafana/ui';
import type { KeyboardEvent } from 'react';

import type { Matches } from '../api/types';
import { useApi } from '../api/useApi';
import { inWords } from '../components/format';
import { diagnose } from '../components/Loaded';
import { useTyped } from '../components/useTyped';
import { ViewLink } from '../components/ViewLink';
import { viewOf } from '../host/views';

export function Search() {
  const styles = useStyles2(getStyles);
  const [typed, type, sought] = useTyped('q');
  const { data, error } = useApi<Matches>(sought ? 'entities' : undefined, { q: sought, limit: 12 });
  const press = (event: KeyboardEvent<HTMLElement>) => {
    const stops = [...event.currentTarget.querySelectorAll<HTMLElement>('input, a')];
    const at = stops.indexOf(event.target as HTMLElement);
    if (event.key === 'Escape') {
      type('');
      stops[0]?.focus();
    } else if (event.key === 'Enter' && at === 0 && typed.trim() === sought) {
      stops[1]?.click();
    } else if (event.key === 'ArrowDown' || event.key === 'ArrowUp') {
      event.preventDefault();
      stops[at + (event.key === 'ArrowDown' ? 1 : -1)]?.focus();
    }
  };
  return (
    <div role="search" className={styles.search} onKeyDown={press}>
      <Input
        aria-label="Search"
        placeholder="Search by name, serial or job"
        prefix={<Icon name="search" />}
        autoComplete="off"
        maxLength={200}
        value={typed}
        onChange={(event) => type(event.currentTarget.value)}
      />
      {sought && (
        <div className={styles.results} aria-live="polite">
          {data?.matches.map(({ entity, kind, matched }) => (
            <ViewLink key={`${kind} ${entity}`} plain to={viewOf(entity, kind)}>
              {entity} <small>{[matched !== entity && matched, inWords(kind)].filter(Boolean).join(' · ')}</small>
            </ViewLink>
          ))}
          {data?.more && <small>There are more; type on.</small>}
          {data?.matches.length === 0 && <small>Nothing has that name, serial or job id.</small>}
          {!data && <small>{error ? diagnose(error)[0] : 'Searching…'}</small>}
        </div>
      )}
    </div>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  search: css({ position: 'relative', width: 340 }),
  results: css({
    position: 'absolute',
    zIndex: theme.zIndex.dropdown,
    display: 'grid',
    width: '100%',
    marginTop: 4,
    padding: 4,
    background: theme.colors.background.elevated,
    border: `1px solid ${theme.colors.border.weak}`,
    borderRadius: theme.shape.radius.default,
    boxShadow: theme.shadows.z3,
    overflowWrap: 'anywhere',
    '> *': {
      display: 'flex',
      alignItems: 'baseline',
      justifyContent: 'space-between',
      gap: 8,
      padding: theme.spacing(0.75, 1),
    },
    'a:hover, a:focus': { background: theme.colors.action.hover },
    small: { ...theme.typography.bodySmall, color: theme.colors.text.secondary },
  }),
});
