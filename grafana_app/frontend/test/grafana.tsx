// Stands in for Grafana's front end: its real libraries, and the few services that its server-side pages would set up.
import 'systemjs/dist/system.js';
import 'systemjs/dist/extras/amd.js';

import * as emotion from '@emotion/css';
import * as data from '@grafana/data';
import * as runtime from '@grafana/runtime';
import * as ui from '@grafana/ui';
import * as React from 'react';
import * as ReactDOM from 'react-dom';
import { createRoot } from 'react-dom/client';
import * as jsx from 'react/jsx-runtime';
import { from, lastValueFrom, type Observable } from 'rxjs';

declare const System: {
  set(id: string, exported: object): void;
  addImportMap(map: { imports: Record<string, string> }): void;
  import<T>(url: string): Promise<{ plugin: T }>;
};

const FOLDER = '/public/plugins/hallsight-hall-app';
const VARIABLES: Record<string, string> = {};
const shared = {
  '@emotion/css': emotion,
  '@grafana/data': data,
  '@grafana/runtime': runtime,
  '@grafana/ui': ui,
  react: React,
  'react-dom': ReactDOM,
  'react/jsx-runtime': jsx,
};
for (const [name, library] of Object.entries(shared)) {
  System.set(`package:${name}`, { ...library });
  System.addImportMap({ imports: { [name]: `package:${name}` } });
}

async function send({ url, method, data: body, responseType }: runtime.BackendSrvRequest) {
  const reply = await fetch(url, { method, body: JSON.stringify(body), headers: { 'Content-Type': 'application/json' } });
  const said = responseType === 'blob' ? reply.blob() : reply.json().catch(() => undefined);
  const result = { status: reply.status, headers: reply.headers, data: await said };
  return reply.ok ? result : Promise.reject(result);
}

const replace = (text = '') => text.replace(/\$(\w+)/g, (whole, name) => VARIABLES[name] ?? whole);
const range = (start: number, end: number) => {
  const ends = { from: data.dateTime(start), to: data.dateTime(end) };
  return { ...ends, raw: ends };
};
const theme = data.createTheme({ colors: { mode: 'dark' } });
runtime.config.theme2 = theme;
const sent: Array<Promise<unknown>> = [];
runtime.setBackendSrv({ fetch: (options: runtime.BackendSrvRequest) => from((sent[sent.length] = send(options))) } as never);
runtime.setTemplateSrv({ replace } as never);
data.standardEditorsRegistry.setInit(() =>
  ['text', 'radio', 'slider', 'boolean'].map((id) => ({ id, name: id, editor: () => null })),
);

const root = createRoot(document.body.appendChild(document.createElement('main')));
let shown = 0;

function show(element: React.ReactNode, afresh = true) {
  root.render(
    <data.ThemeContext.Provider key={afresh ? ++shown : shown} value={theme}>
      <ui.GlobalStyles />
      {element}
      <ui.PortalContainer />
    </data.ThemeContext.Provider>,
  );
}

async function load<T>(folder: string, settings: object = {}): Promise<T> {
  const { plugin } = await System.import<data.GrafanaPlugin>(`${FOLDER}${folder}/module.js`);
  plugin.meta = { ...(await (await fetch(`${FOLDER}${folder}/plugin.json`)).json()), ...settings };
  return plugin as T;
}

async function dataSource() {
  const plugin = await load<data.DataSourcePlugin<data.DataSourceApi>>('/datasource');
  const settings = { uid: 'hallsight', type: plugin.meta.id, name: 'Hallsight', meta: plugin.meta, jsonData: {} };
  return { plugin, source: new plugin.DataSourceClass(settings as never) };
}

/** Keeps what an editor changes, where the test can read it. */
function Editing<T>({ first, children }: { first: T; children: (value: T, set: (value: T) => void) => React.ReactNode }) {
  const [value, set] = React.useState(first);
  Object.assign(window, { edited: value });
  return children(value, set);
}

const grafana = {
  react: React.version,
  variables: VARIABLES,
  /** Leaves nothing on the page, and no request under way. */
  async clear() {
    ReactDOM.flushSync(() => show(null));
    await Promise.allSettled(sent);
  },
  async app(search = '') {
    await grafana.clear();
    runtime.locationService.replace(`/a/hallsight-hall-app${search}`);
    const plugin = await load<data.AppPlugin>('');
    plugin.init(plugin.meta);
    show(React.createElement(plugin.root!, { meta: plugin.meta } as never));
  },
  async settings(saved: object) {
    const plugin = await load<data.AppPlugin>('', saved);
    show(React.createElement(plugin.configPages![0]!.body, { plugin, query: {} }));
  },
  /** Unless `afresh`, the panel that is shown stays, as when a dashboard refreshes. */
  async panel(name: string, options: object, start: number, end: number, afresh = true) {
    const plugin = await load<data.PanelPlugin>(`/panels/${name}`);
    const given = { options: { ...plugin.defaults, ...options }, replaceVariables: replace, timeRange: range(start, end) };
    show(React.createElement(plugin.panel!, { ...given, width: 1000, height: 600, timeZone: 'utc' } as never), afresh);
  },
  async queryEditor() {
    const { plugin, source } = await dataSource();
    const Editor = plugin.components.QueryEditor!;
    show(
      <Editing first={{ refId: 'A', ...source.getDefaultQuery?.(data.CoreApp.UnifiedAlerting) }}>
        {(query, set) => <Editor datasource={source} query={query} onChange={set} onRunQuery={() => {}} />}
      </Editing>,
    );
  },
  async configEditor() {
    const Editor = (await dataSource()).plugin.components.ConfigEditor!;
    show(
      <Editing first={{ jsonData: {}, secureJsonFields: {} } as data.DataSourceSettings}>
        {(options, set) => <Editor options={options} onOptionsChange={set as never} />}
      </Editing>,
    );
  },
  /** With no target, it is a new annotation's query. Gives each frame's columns by name. */
  async query(target: data.DataQuery | null, start: number, end: number) {
    const { source } = await dataSource();
    const targets = [target ?? source.annotations!.prepareQuery!({ name: '', enable: true, iconColor: '' })];
    const request = { targets, range: range(start, end), scopedVars: {}, intervalMs: 1000, maxDataPoints: 500 };
    const reply = await lastValueFrom(source.query(request as never) as Observable<data.DataQueryResponse>);
    const columns = (frame: data.DataFrame) => Object.fromEntries(frame.fields.map(({ name, values }) => [name, values]));
    return { frames: reply.data.map(columns), errors: reply.errors?.map(({ message }) => message) ?? [] };
  },
};
Object.assign(window, { grafana });
