/** Two runs side by side, agent by agent, with what differs marked. */

import { useMemo } from "preact/hooks";
import { link, type Query } from "../address";
import { plain, sentence } from "../format";
import { useRun } from "../loading";
import { type Agent, type Frame, markOf, type Run } from "../model";
import type { Card } from "../transcript";
import { Banner, Empty, Missing } from "../ui/controls";
import { Glyph, Status } from "../ui/Icon";
import { Rows } from "../ui/Rows";
import { useTitle } from "../ui/title";
import { useCards } from "./AgentPanel";
import { Approvals } from "./Approvals";
import { Cards } from "./Cards";
import { indent } from "./Outline";
import { Totals } from "./RunPage";
import { type Scene, SceneContext } from "./scene";

type Props = { keys: [string, string]; query: Query; change: (query: Query) => void };
type Pair = { agent: Agent; verdict: string };

const paths = new Intl.Collator("en", { numeric: true });

/** What a card says, without what it cost or when. */
const gist = (card: Card) =>
  JSON.stringify([
    card.kind,
    (card.message ?? card.said ?? card.reply)?.content,
    card.said?.calls?.map((call) => [call.name, call.arguments]),
    card.result?.text,
    card.text,
    card.answer,
    card.status,
    card.kind === "call" && [card.name, card.arguments],
  ]);

function paired(a: Frame, b: Frame): Pair[] {
  const pairs = new Map(a.agents.map((agent) => [agent.node.path, { agent, verdict: "only A" }]));
  for (const agent of b.agents) {
    const other = pairs.get(agent.node.path)?.agent;
    const same = other?.digest === agent.digest && other.state === agent.state;
    pairs.set(agent.node.path, { agent, verdict: other ? (same ? "" : "differs") : "only B" });
  }
  // A space sorts before all else, which keeps each agent's helpers right under it.
  const place = (pair: Pair) => pair.agent.node.path.replaceAll("/", " ");
  return [...pairs.values()].sort((one, other) => paths.compare(place(one), place(other)));
}

export function Compare(props: Props) {
  const [a, b] = [useRun(props.keys[0]), useRun(props.keys[1])];
  useTitle("Compare");
  if (!a.data || !b.data) return <Missing problem={a.problem || b.problem} />;
  return <Loaded runs={[a.data, b.data]} problem={a.problem || b.problem} {...props} />;
}

function Loaded({
  runs,
  problem,
  keys,
  query,
  change,
}: Props & { runs: [Run, Run]; problem?: string }) {
  const path = query.agent ?? "root";
  const select = (agent: string) => change({ agent });
  const useSide = (runKey: string, run: Run) => {
    const frame = useMemo(() => run.at(run.length), [run, run.length, run.head.status]);
    const scene = {
      runKey,
      run,
      frame,
      select,
      selected: frame.agents.find((each) => each.node.path === path),
    };
    return { scene, ...useCards(scene) };
  };
  const [a, b] = [useSide(keys[0], runs[0]), useSide(keys[1], runs[1])];
  const pairs = useMemo(() => paired(a.scene.frame, b.scene.frame), [a.scene.frame, b.scene.frame]);
  const row = ({ agent, verdict }: Pair) => (
    <button
      key={agent.node.path}
      type="button"
      class="pair"
      aria-pressed={agent.node.path === path}
      title={agent.task}
      style={indent(agent.node)}
      onClick={() => select(agent.node.path)}
    >
      <Glyph state={markOf(agent)} />
      <span>{plain(agent.task) || agent.name}</span>
      {verdict && <small class="chip">{verdict}</small>}
    </button>
  );
  return (
    <main class="compare">
      {problem && <Banner state="failed">{sentence(problem)}</Banner>}
      <SceneContext.Provider value={b.scene}>
        <Approvals />
      </SceneContext.Provider>
      <div class="panes">
        <section class="pane">
          <header>
            <h1>Compare</h1>
            <p class="muted">
              {pairs.filter((pair) => pair.verdict).length} of {pairs.length} agents differ in task
              or outcome
            </p>
          </header>
          <Rows
            items={pairs}
            height={34}
            row={row}
            reveal={pairs.findIndex((pair) => pair.agent.node.path === path)}
            revealing={path}
          />
        </section>
        <Side letter="A" {...a} others={b.cards} />
        <Side letter="B" {...b} others={a.cards} />
      </div>
    </main>
  );
}

type SideProps = ReturnType<typeof useCards> & { letter: string; scene: Scene; others: Card[] };

function Side({ letter, scene, transcript, cards, problem, others }: SideProps) {
  const { run, runKey, frame, selected } = scene;
  const [root] = frame.agents;
  const known = useMemo(() => new Set(others.map(gist)), [others]);
  const differs = (card: Card) => card.kind !== "fork" && !known.has(gist(card));
  return (
    <SceneContext.Provider value={scene}>
      <section class="pane side" aria-label={`Run ${letter}`}>
        <header>
          <h2>
            <b>{letter}</b>
            {run.head.origin && <small class="chip">fork</small>}
            <a href={link(`run/${runKey}`, { agent: selected?.node.path })}>
              {run.head.title || run.head.id}
            </a>
          </h2>
          <p>
            <Status state={run.head.status} /> <Totals run={run} agents={frame.agents.length} />
          </p>
          {root?.answer && (
            <div class="outcome-line" title={root.answer}>
              {plain(root.answer)}
            </div>
          )}
        </header>
        {!selected && <Empty icon="tree" title="This run has no such agent" />}
        {selected && !transcript && <Missing problem={problem} />}
        {selected && transcript && (
          <div class="scroll">
            <Cards
              key={selected.node.index}
              agent={selected}
              transcript={transcript}
              cards={cards}
              differs={differs}
            />
          </div>
        )}
      </section>
    </SceneContext.Provider>
  );
}
