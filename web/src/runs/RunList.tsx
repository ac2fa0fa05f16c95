/** All the runs in the served folder, to search, sort, open and tidy. */

import { useEffect, useMemo, useState } from "preact/hooks";
import { go, link, type Query } from "../address";
import { ago, brief, counted, date, duration, money, whole } from "../format";
import { useLoad, usePulse } from "../loading";
import type { Usage } from "../model";
import { exportRun, get } from "../server";
import { Banner, Button, Empty, Missing } from "../ui/controls";
import { Icon, labelOf, Status } from "../ui/Icon";
import { Rows } from "../ui/Rows";
import { useTitle } from "../ui/title";
import { Delete, Rename } from "./actions";

type Row = {
  key: string;
  id: string;
  title: string;
  folder: string;
  name: string;
  status: string;
  error: string;
  started: number;
  seconds: number;
  events: number;
  agents: number | null;
  usage: Usage | null;
  origin: string;
  save: boolean;
};
type Listing = { folder: string; runs: Row[] };
type Props = { query: Query; change: (query: Query) => void };

const tokens = (run: Row) => (run.usage ? run.usage.input + run.usage.output : 0);
const names = new Intl.Collator(undefined, { numeric: true });

/** Each column's heading, and the order that a first click on it gives. */
const COLUMNS: Record<string, [string, (a: Row, b: Row) => number]> = {
  name: ["Name", (a, b) => names.compare(a.title, b.title)],
  status: ["Status", (a, b) => names.compare(a.status, b.status)],
  agents: ["Agents", (a, b) => (b.agents ?? 0) - (a.agents ?? 0)],
  events: ["Events", (a, b) => b.events - a.events],
  tokens: ["Tokens", (a, b) => tokens(b) - tokens(a)],
  cost: ["Cost", (a, b) => (b.usage?.cost ?? 0) - (a.usage?.cost ?? 0)],
  took: ["Took", (a, b) => b.seconds - a.seconds],
  time: ["Started", (a, b) => b.started - a.started],
};

function tally(values: string[]): [string, number][] {
  const counts = new Map<string, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => names.compare(a[0], b[0]));
}

/** For each run whose content holds the words, the text around them. */
function useContentSearch(words: string) {
  const [settled, setSettled] = useState(words);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(words), 250);
    return () => clearTimeout(timer);
  }, [words]);
  const found = useLoad<Record<string, string>>(settled, async () =>
    settled ? get(`search?${new URLSearchParams({ q: settled })}`) : {},
  );
  return settled === words ? found : {};
}

export function RunList({ query, change }: Props) {
  useTitle("Runs");
  const [pulse, refresh] = usePulse(2);
  const { data, problem } = useLoad("runs", () => get<Listing>("runs"), pulse);
  const words = query.q?.trim().toLowerCase() ?? "";
  const found = useContentSearch(words);
  const [sort = "time", reversed] = query.sort?.split("-") ?? [];
  const shown = useMemo(() => {
    const named = (run: Row) => `${run.title} ${run.name} ${run.id}`.toLowerCase().includes(words);
    const runs = (data?.runs ?? [])
      .filter((run) => !query.status || run.status === query.status)
      .filter((run) => !query.folder || run.folder === query.folder)
      .filter((run) => named(run) || found.data?.[run.key])
      .sort(COLUMNS[sort]?.[1]);
    return reversed ? runs.reverse() : runs;
  }, [data, query, found.data]);
  const [ticked, setTicked] = useState<string[]>([]);
  const [asking, setAsking] = useState<[typeof Rename, Row]>();

  if (!data) return <Missing problem={problem} />;
  if (!data.runs.length) return <NoRuns folder={data.folder} />;
  const tick = (key: string) =>
    setTicked(
      ticked.includes(key) ? ticked.filter((each) => each !== key) : [...ticked.slice(-1), key],
    );
  const Asking = asking?.[0];
  return (
    <main class="run-list">
      <Filters listing={data} query={query} change={change} />
      <section>
        {problem && <Banner state="failed">{problem}</Banner>}
        <header>
          <h1>{query.folder || "All runs"}</h1>
          <span class="muted">{counted(shown.length, "run")}</span>
          {ticked.length > 0 && (
            <Button
              label={ticked.length < 2 ? "Tick one more to compare" : "Compare"}
              icon="compare"
              disabled={ticked.length < 2}
              onClick={() => go(`compare/${ticked.join("/")}`)}
            />
          )}
          <label class="search">
            <Icon name="search" />
            <input
              type="search"
              placeholder="Search titles and content"
              value={query.q ?? ""}
              onInput={(event) => change({ q: event.currentTarget.value })}
            />
          </label>
        </header>
        <div class="run-row heading">
          <span />
          {Object.entries(COLUMNS).map(([column, [label]]) => (
            <button
              type="button"
              class={column}
              aria-pressed={column === sort}
              onClick={() =>
                change({ sort: column === sort && !reversed ? `${column}-up` : column })
              }
            >
              {label}
              {column === sort && (!reversed === /name|status/.test(column) ? " ↑" : " ↓")}
            </button>
          ))}
        </div>
        {shown.length > 0 ? (
          <Rows
            items={shown}
            height={56}
            row={(run) => (
              <RunRow
                key={run.key}
                run={run}
                found={found.data?.[run.key]}
                ticked={ticked.includes(run.key)}
                onTick={() => tick(run.key)}
                onAsk={(dialog) => setAsking([dialog, run])}
              />
            )}
          />
        ) : found.data ? (
          <Empty icon="search" title="No run matches">
            <Button
              label="Show all runs"
              onClick={() => change({ q: "", status: "", folder: "" })}
            />
          </Empty>
        ) : (
          <Missing problem={found.problem} />
        )}
      </section>
      {Asking && (
        <Asking
          runKey={asking[1].key}
          title={asking[1].title || asking[1].id}
          onClose={() => {
            setAsking(undefined);
            refresh();
          }}
        />
      )}
    </main>
  );
}

function Filters({ listing, query, change }: Props & { listing: Listing }) {
  const folders = tally(listing.runs.map((run) => run.folder).filter(Boolean));
  return (
    <aside>
      <h2>Folders</h2>
      {[["", listing.runs.length] as const, ...folders].map(([folder, count]) => (
        <button
          type="button"
          title={`${listing.folder}/${folder}`}
          aria-pressed={folder === (query.folder ?? "")}
          onClick={() => change({ folder })}
        >
          <Icon name="folder" /> <span>{folder || "All runs"}</span> <small>{whole(count)}</small>
        </button>
      ))}
      <h2>Status</h2>
      {tally(listing.runs.map((run) => run.status)).map(([status, count]) => (
        <button
          type="button"
          aria-label={`Only ${labelOf(status)}`}
          aria-pressed={status === query.status}
          onClick={() => change({ status: status === query.status ? "" : status })}
        >
          <Status state={status} /> <small>{whole(count)}</small>
        </button>
      ))}
    </aside>
  );
}

type RowProps = {
  run: Row;
  found: string | undefined;
  ticked: boolean;
  onTick: () => void;
  onAsk: (dialog: typeof Rename) => void;
};

function RunRow({ run, found, ticked, onTick, onAsk }: RowProps) {
  const place = [run.folder, run.name].filter(Boolean).join("/");
  const about = [
    place,
    run.name !== run.id && run.id,
    run.origin && "fork",
    run.save && "ReDel save",
    run.error,
  ]
    .filter(Boolean)
    .join(" · ");
  return (
    <div class="run-row">
      <input type="checkbox" aria-label="Tick to compare" checked={ticked} onChange={onTick} />
      <a class="name" href={link(`run/${run.key}`)}>
        <strong>{run.title || run.id}</strong>
        <small>{found && found !== run.title ? found : about}</small>
      </a>
      <Status state={run.status} />
      <span class="agents">{run.agents === null ? "…" : whole(run.agents)}</span>
      <span class="events">{whole(run.events)}</span>
      <span class="tokens">{run.usage ? brief(tokens(run)) : "…"}</span>
      <span class="cost">{run.usage ? money(run.usage.cost) : "…"}</span>
      <span class="took">{duration(run.seconds * 1000)}</span>
      <span class="time" title={date(run.started)}>
        {ago(run.started)}
      </span>
      <span class="actions">
        <Button
          label="Rename"
          disabled={run.save}
          icon="edit"
          look="bare"
          onClick={() => onAsk(Rename)}
        />
        <Button
          label="Export"
          icon="download"
          look="bare"
          onClick={() => exportRun(run.key, run.id)}
        />
        <Button
          label="Delete"
          disabled={run.save}
          icon="trash"
          look="bare"
          onClick={() => onAsk(Delete)}
        />
      </span>
    </div>
  );
}

const NoRuns = ({ folder }: { folder: string }) => (
  <Empty icon="tree" title="No runs yet">
    <p>
      Runs in <code>{folder}</code> appear here as they happen. Start one with{" "}
      <code>depute run</code>, or right here.
    </p>
    <Button label="Start a chat" look="primary" onClick={() => go("new")} />
  </Empty>
);
