// A report's tables. Sorting, filtering and paging are in the URL, under the table's name.
import { css } from '@emotion/css';
import type { GrafanaTheme2 } from '@grafana/data';
import { Badge, type BadgeColor, Checkbox, Input, Stack, useStyles2 } from '@grafana/ui';

import type { Cell, ReportColumn, ReportRow, ReportTable } from '../../api/reports';
import { capital, count, natural } from '../../components/format';
import { Paged } from '../../components/Paged';
import { Note, Panel, Sentences, withCode } from '../../components/Panel';
import { type Column, Table } from '../../components/Table';
import { useTyped } from '../../components/useTyped';
import { ViewLink } from '../../components/ViewLink';
import { useView } from '../../host/host';
import { incidentView } from '../../host/views';
import { reportView } from './asking';
import { CellOf, isNumeric, shown } from './cells';

const FEW = 10;
const ACTIONS: Record<string, [string, BadgeColor]> = {
  drain: ['Drain', 'red'],
  service: ['Service', 'orange'],
  'try-mig': ['Try MIG', 'blue'],
  'power-cap': ['Power cap', 'purple'],
  firmware: ['Firmware', 'purple'],
};

/** What is unknown comes last, whichever the way. */
function sorted(rows: ReportRow[], order: string): ReportRow[] {
  const [name, way] = order.startsWith('-') ? [order.slice(1), -1] : [order, 1];
  const compare = (one: Cell = null, other: Cell = null) =>
    one === null || other === null
      ? Number(one === null) - Number(other === null)
      : way * (typeof one === 'number' ? one - Number(other) : natural(String(one), String(other)));
  return name ? [...rows].sort((one, other) => compare(one[name], other[name])) : rows;
}

export function TablePanel({ name, table, empty }: { name: string; table: ReportTable; empty?: string }) {
  const [view, change] = useView();
  const [typed, type, filter] = useTyped(`${name}.filter`);
  const [order, whole] = [view[`${name}.sort`] ?? '', Boolean(view[`${name}.all`])];
  const known = table.columns.filter(
    (column) => column.kind !== 'data' && table.rows.some((row) => row[column.name] !== null),
  );
  const matches = (row: ReportRow) =>
    known.some((column) => shown(row[column.name], column).toLowerCase().includes(filter.toLowerCase()));
  const rows = sorted(filter ? table.rows.filter(matches) : table.rows, order);
  const listed = [...known.filter((each) => !each.detail), ...known.filter((each) => each.detail && whole)];
  const columns = listed.map((column): Column<ReportRow> => {
    const [first, second] = isNumeric(column) ? [`-${column.name}`, column.name] : [column.name, `-${column.name}`];
    return {
      title: column.title + (column.unit && `, ${column.unit}`),
      cell: (row) => <CellOf {...{ row, column }} />,
      numeric: isNumeric(column),
      sorted: order === column.name ? 'ascending' : order === `-${column.name}` ? 'descending' : undefined,
      sort: () => change({ [`${name}.sort`]: order === first ? second : order === second ? '' : first, [name]: '' }),
    };
  });
  const asActions = known.some((each) => each.name === 'advice') && !whole;
  const controls = (
    <Stack alignItems="center" gap={2}>
      {known.some((each) => each.detail) && (
        <Checkbox label="All columns" value={whole} onChange={() => change({ [`${name}.all`]: whole ? '' : '1' })} />
      )}
      {(table.rows.length > FEW || filter) && (
        <Input
          aria-label="Filter"
          placeholder="Filter"
          width={24}
          value={typed}
          onChange={(event) => type(event.currentTarget.value)}
        />
      )}
    </Stack>
  );
  return (
    <Panel title={table.title} controls={controls}>
      {rows.length ? (
        <Paged name={name} rows={rows} size={empty ? 20 : FEW}>
          {(some) =>
            asActions ? <Actions rows={some} columns={known} /> : <Table label={table.title} rows={some} {...{ columns }} />
          }
        </Paged>
      ) : (
        <Note>{table.rows.length ? 'None matches the filter.' : empty}</Note>
      )}
      {table.more > 0 && (
        <Note>Not shown, sorted or searched here: {count(table.more, 'more row')}. The JSON download has them all.</Note>
      )}
    </Panel>
  );
}

function Actions({ rows, columns }: { rows: ReportRow[]; columns: ReportColumn[] }) {
  const styles = useStyles2(getStyles);
  const [view] = useView();
  const column = (name: string) => columns.find((each) => each.name === name);
  return (
    <div>
      {rows.map((row, index) => {
        const [text, color] = ACTIONS[String(row.kind)] ?? [capital(String(row.kind)), 'blue'];
        const incident = (row.incident_ids as string[] | null)?.at(-1);
        const amount = (name: string) =>
          row[name] === null ? undefined : `${shown(row[name], column(name)!)} ${column(name)!.unit}`;
        return (
          <article key={index} className={styles.action}>
            <div>
              <Badge {...{ text, color }} />
              <h3>
                {row.job && 'Job '}
                <CellOf row={row} column={column('subject')!} />
              </h3>
              <small>{[row.account, row.ongoing && 'ongoing'].filter(Boolean).join(', ')}</small>
            </div>
            <div>
              <p>{withCode(String(row.advice))}</p>
              <small>
                <Sentences lines={row.evidence as string[]} otherwise="" />
                <Stack gap={2}>
                  {incident && <ViewLink to={incidentView(incident)}>Its latest incident</ViewLink>}
                  <ViewLink to={reportView(String(row.report), view)}>More under {row.report}</ViewLink>
                </Stack>
              </small>
            </div>
            <div className={styles.stake}>
              {amount('value') && <b>{amount('value')}</b>}
              {amount('gpu_hours') && (row.value === null ? <b>{amount('gpu_hours')}</b> : amount('gpu_hours'))}
              <small>{row.basis ?? (row.value === null && 'No loss was measured')}</small>
            </div>
          </article>
        );
      })}
    </div>
  );
}

const getStyles = (theme: GrafanaTheme2) => ({
  action: css({
    display: 'grid',
    gridTemplateColumns: 'minmax(0, 2fr) minmax(0, 9fr) minmax(0, 2fr)',
    gap: theme.spacing(2),
    padding: theme.spacing(1.25, 0),
    borderTop: `1px solid ${theme.colors.border.weak}`,
    [theme.breakpoints.down('md')]: { gridTemplateColumns: 'minmax(0, 1fr)', gap: theme.spacing(1) },
    '> div': { display: 'flex', flexDirection: 'column', alignItems: 'flex-start', gap: theme.spacing(0.5) },
    h3: { ...theme.typography.h6, margin: 0, span: { whiteSpace: 'normal !important' as 'normal' } },
    p: { margin: 0 },
    small: { ...theme.typography.bodySmall, color: theme.colors.text.secondary, ul: { gap: 0, marginBottom: 4 } },
  }),
  stake: css({
    '&&': { [theme.breakpoints.up('md')]: { alignItems: 'flex-end', textAlign: 'right' } },
    b: { ...theme.typography.h5 },
  }),
});
