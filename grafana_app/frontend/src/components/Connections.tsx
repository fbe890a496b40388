import type { Link, Relation } from '../api/types';
import { jobView, viewOf } from '../host/views';
import { Chips } from './Chips';
import { natural } from './format';
import { Facts, Panel } from './Panel';

/** What something depends on, what depends on it, and its jobs. */
export function Connections({ above, below = [], jobs }: { above: Link[]; below?: Link[]; jobs: string[] }) {
  const chips = (name: string, links: Link[], relation: Relation) => {
    const found = links.filter((link) => link.relation === relation);
    const ordered =
      links === above
        ? found
        : found.sort((a, b) => Number(b.direct) - Number(a.direct) || natural(a.entity, b.entity));
    return (
      found.length > 0 && (
        <Chips name={name} links={ordered.map((link) => [link.entity, viewOf(link.entity, link.kind)])} />
      )
    );
  };
  return (
    <Panel title="Connections">
      <Facts
        facts={[
          ['Cooled by', chips('cooling', above, 'cooled_by')],
          ['Powered by', chips('feeds', above, 'powered_by')],
          ['Depends on', !above.length && 'Nothing that the map gives'],
          ['Cools', chips('cools', below, 'cooled_by')],
          ['Powers', chips('powers', below, 'powered_by')],
          [
            'Jobs',
            jobs.length ? (
              <Chips name="jobs" links={jobs.map((id) => [id, jobView(id)])} />
            ) : (
              'None is known to run now'
            ),
          ],
        ]}
      />
    </Panel>
  );
}
