/** The slider over a run's events, with play, step and jump. */

import { useEffect, useState } from "preact/hooks";
import { duration, percent, sentence, whole } from "../format";
import { Button } from "../ui/controls";
import { useKeys } from "../ui/input";
import { useScene } from "./scene";

const SPEEDS = [1, 4, 16, 128];
const TICK_MS = 140;

export function Replay({ path, seek }: { path: string; seek: (position: number) => void }) {
  const { run, frame } = useScene();
  const { position } = frame;
  const [playing, setPlaying] = useState(false);
  const [speed, setSpeed] = useState(1);
  const atEnd = position >= run.length;
  useEffect(() => {
    if (!playing) return; // effects run late, so setting it here could undo a key press
    if (atEnd) return setPlaying(false);
    const timer = setTimeout(() => seek(position + speed), TICK_MS);
    return () => clearTimeout(timer);
  }, [playing, position, speed]);

  const play = () => {
    if (atEnd) seek(1);
    setPlaying(!playing);
  };
  const jump = (agent: string, direction: 1 | -1) => () =>
    seek(run.nextMessage(agent, position, direction) ?? position);
  useKeys({
    " ": play,
    ArrowLeft: () => seek(position - 1),
    ArrowRight: () => seek(position + 1),
    Home: () => seek(1),
    End: () => seek(run.length),
    p: jump(path, -1),
    n: jump(path, 1),
    P: jump("root", -1),
    N: jump("root", 1),
  });
  const jumps = (agent: string, label: string, whose: string) => (
    <span class="jump">
      <Button
        label={`Previous message of ${whose}`}
        icon="first"
        look="bare"
        onClick={jump(agent, -1)}
      />
      {label}
      <Button label={`Next message of ${whose}`} icon="last" look="bare" onClick={jump(agent, 1)} />
    </span>
  );
  const { kind, node } = run.event(position);

  return (
    <footer class="replay">
      <Button
        label="Step back"
        icon="back"
        look="bare"
        disabled={position <= 1}
        onClick={() => seek(position - 1)}
      />
      <span class="play">
        <Button
          label={playing ? "Pause" : "Play"}
          icon={playing ? "pause" : "play"}
          look="bare"
          onClick={play}
        />
      </span>
      <Button
        label="Step on"
        icon="on"
        look="bare"
        disabled={atEnd}
        onClick={() => seek(position + 1)}
      />
      <select
        aria-label="Speed"
        value={speed}
        onChange={(event) => setSpeed(+event.currentTarget.value)}
      >
        {SPEEDS.map((each) => (
          <option value={each}>{each}×</option>
        ))}
      </select>
      <div class="slider">
        <input
          type="range"
          aria-label="Position"
          min={1}
          max={run.length}
          value={position}
          style={{ "--done": percent((position - 1) / Math.max(1, run.length - 1)) }}
          onInput={(event) => seek(+event.currentTarget.value)}
        />
        <p>
          <span>
            {sentence(kind.replaceAll("_", " "))} {node && <code>{node.path}</code>}
          </span>
          <output>
            {run.isOverview
              ? "Loading the history…"
              : `${duration(run.clock(position))} · event ${whole(position)} of ${whole(run.length)}`}
          </output>
        </p>
      </div>
      {jumps("root", "Root", "the root")}
      {jumps(path, "Selected", "the selected agent")}
      <Button
        label={run.head.status === "running" ? "Live" : "Latest"}
        disabled={atEnd}
        onClick={() => seek(run.length)}
      />
    </footer>
  );
}
