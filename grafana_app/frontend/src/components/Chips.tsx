import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { useStyles2 } from '@grafana/ui';

import type { View } from '../host/host';
import { Paged } from './Paged';
import { ViewLink } from './ViewLink';

/** Many names, each a link. `name` keeps their page's number in the URL. */
export function Chips({ name, links }: { name: string; links: Array<[text: string, to: View]> }) {
  const styles = useStyles2(getStyles);
  return (
    <Paged name={name} rows={links} size={48}>
      {(rows) => (
        <div className={styles.chips}>
          {rows.map(([text, to], index) => (
            <ViewLink key={index} to={to}>
              {text}
            </ViewLink>
          ))}
        </div>
      )}
    </Paged>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  chips: css({
    display: 'flex',
    flexWrap: 'wrap',
    gap: theme.spacing(0.5),
    a: {
      ...theme.typography.bodySmall,
      padding: theme.spacing(0.125, 1),
      background: theme.colors.background.secondary,
      border: `1px solid ${theme.colors.border.weak}`,
      borderRadius: theme.shape.radius.default,
    },
  }),
});
